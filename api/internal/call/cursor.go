package call

import (
	"fmt"
	"maps"

	"caravan/api/internal/memo"
	"caravan/model"
	"caravan/store"
)

// Cursors keeps what is left of a list after a page for a short while, so that reading every page gathers and sorts
// the list once. It keeps one list for each path. The zero value is ready.
type Cursors struct {
	byPath memo.Table[string, cursor]
}

// cursor is the rest of a list, in order. It holds for one request, and only while the list's index stays.
type cursor struct {
	request string
	index   model.Index
	rest    any
}

// requestFrom returns all that a list may depend on beside its path and the state, for the page with this token.
func (c *Call) requestFrom(token string) string {
	query := maps.Clone(c.query)
	query.Set("next_token", token)
	return fmt.Sprintf("%s %s %#v %#v", query.Encode(), c.Caller.Relay(), c.Caller.Token, c.Caller.Task)
}

// QueryPage is [Query], then [Page], for the lists that can be long.
func QueryPage[T any](
	c *Call, s *store.Store, cursors *Cursors, topics []store.Topic, gather func(*store.View) []T, key func(T) Key, forms ...Form[T],
) ([]T, error) {
	path, token := c.Request.URL.EscapedPath(), c.Text("next_token")
	last, _ := cursors.byPath.Get(path)
	resumed := token != "" && last.request == c.requestFrom(token)
	var index model.Index
	items, err := Query(c, s, topics, func(v *store.View) []T {
		index = v.Index(topics...)
		resumed = resumed && last.index == index
		if resumed {
			return last.rest.([]T)
		}
		return gather(v)
	})
	if err == nil && !resumed {
		items, err = arrange(c, items, key)
	}
	if err != nil {
		return nil, err
	}
	page, rest, err := cut(c, items, key, forms)
	if len(rest) > 0 {
		cursors.byPath.Put(path, cursor{c.requestFrom(key(rest[0]).token()), index, rest})
	} else if resumed {
		cursors.byPath.Put(path, cursor{})
	}
	return page, err
}
