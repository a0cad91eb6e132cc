package call

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"caravan/internal/sorting"
	"caravan/model"
)

// Key is an item's place in a list.
type Key struct {
	// Created is zero in lists that go by name.
	Created model.Index
	// Namespace is empty for what belongs to none.
	Namespace string
	ID        string
}

func (k Key) compare(other Key) int {
	if k.Created != other.Created {
		return cmp.Compare(k.Created, other.Created)
	}
	return cmp.Or(strings.Compare(k.Namespace, other.Namespace), strings.Compare(k.ID, other.ID))
}

// token names a place rather than an item, so a page can begin where something has since been deleted.
func (k Key) token() string {
	return strconv.FormatUint(uint64(k.Created), 10) + "." + k.Namespace + "." + k.ID
}

func parseToken(token string) (Key, error) {
	if parts := strings.SplitN(token, ".", 3); len(parts) == 3 {
		if created, err := strconv.ParseUint(parts[0], 10, 64); err == nil {
			return Key{model.Index(created), parts[1], parts[2]}, nil
		}
	}
	return Key{}, model.Invalid.Errorf("next_token %q did not come from an X-Nomad-NextToken header", token)
}

// Page applies the parameters prefix, filter, reverse, per_page and next_token to a list, which it reorders.
// A filter is tried on each form in turn, until one has all the fields that it names; put the cheapest first.
func Page[T any](c *Call, items []T, key func(T) Key, forms ...Form[T]) ([]T, error) {
	size, direction := c.Number("per_page"), 1
	if c.Flag("reverse", false) {
		direction = -1
	}
	matches, err := newFilter(c.Text("filter"), forms)
	if err = cmp.Or(c.Err(), err); err != nil {
		return nil, err
	}
	if c.Has("prefix") {
		items = slices.DeleteFunc(items, func(item T) bool { return !c.HasPrefix(key(item).ID) })
	}
	order := func(item T, other Key) int { return direction * key(item).compare(other) }
	sorting.By(items, func(a, b T) int { return order(a, key(b)) })
	if token := c.Text("next_token"); token != "" {
		from, err := parseToken(token)
		if err != nil {
			return nil, err
		}
		at, _ := slices.BinarySearchFunc(items, from, order)
		items = items[at:]
	}

	page := make([]T, 0, len(items))
	for _, item := range items {
		switch ok, err := matches(item); {
		case err != nil:
			return nil, err
		case !ok:
		case size > 0 && uint64(len(page)) == size:
			c.Writer.Header().Set("X-Nomad-NextToken", key(item).token())
			return page, nil
		default:
			page = append(page, item)
		}
	}
	return page, nil
}

// ReplyPage answers with a page of items that are in Nomad's shape already.
func ReplyPage[T any](c *Call, items []T, key func(T) Key) error {
	page, err := Page(c, items, key, Itself)
	if err != nil {
		return err
	}
	return c.Reply(page)
}
