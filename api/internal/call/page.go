package call

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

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
	items, err := arrange(c, items, key)
	if err != nil {
		return nil, err
	}
	page, _, err := cut(c, items, key, forms)
	return page, err
}

// arrange puts a list in order, from where the page begins.
func arrange[T any](c *Call, items []T, key func(T) Key) ([]T, error) {
	direction := 1
	if c.Flag("reverse", false) {
		direction = -1
	}
	if c.Has("prefix") {
		items = slices.DeleteFunc(items, func(item T) bool { return !c.HasPrefix(key(item).ID) })
	}
	if token := c.Text("next_token"); token != "" {
		from, err := parseToken(token)
		if err != nil {
			return nil, err
		}
		items = slices.DeleteFunc(items, func(item T) bool { return direction*key(item).compare(from) < 0 })
	}
	slices.SortFunc(items, func(a, b T) int { return direction * key(a).compare(key(b)) })
	return items, nil
}

// cut takes a page off a list that is in order. It leaves the list as it is, since other calls may be reading it.
func cut[T any](c *Call, items []T, key func(T) Key, forms []Form[T]) (page, rest []T, err error) {
	size := min(cmp.Or(c.Number("per_page"), math.MaxUint64), uint64(len(items)))
	matches, err := newFilter(c.Text("filter"), forms)
	err = cmp.Or(c.Err(), err)
	if err != nil {
		return nil, nil, err
	}
	page = make([]T, 0, size)
	for i, item := range items {
		switch ok, err := matches(item); {
		case err != nil:
			return nil, nil, err
		case !ok:
		case uint64(len(page)) == size:
			c.Writer.Header().Set("X-Nomad-NextToken", key(item).token())
			return page, items[i:], nil
		default:
			page = append(page, item)
		}
	}
	return page, nil, nil
}

// ReplyPage answers with a page of items that are in Nomad's shape already.
func ReplyPage[T any](c *Call, items []T, key func(T) Key) error {
	page, err := Page(c, items, key, Itself)
	if err != nil {
		return err
	}
	return ReplyList(c, page, Itself)
}
