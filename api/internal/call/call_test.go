package call

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/internal/bubble"
	"caravan/model"
)

func newCall(query, body string) (*Call, *httptest.ResponseRecorder) {
	answer := httptest.NewRecorder()
	return New(answer, httptest.NewRequest(http.MethodPut, "/?"+query, strings.NewReader(body))), answer
}

func TestPagesAddUpToTheList(t *testing.T) {
	keys := rapid.Custom(func(t *rapid.T) Key {
		return Key{
			Created:   model.Index(rapid.IntRange(0, 2).Draw(t, "created")),
			Namespace: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "namespace"),
			ID:        rapid.StringMatching(`[ab./]{1,3}`).Draw(t, "id"),
		}
	})
	self := func(k Key) Key { return k }
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOfDistinct(keys, self).Draw(t, "items")
		size, reverse := rapid.IntRange(1, 5).Draw(t, "size"), rapid.Bool().Draw(t, "reverse")
		want := slices.DeleteFunc(slices.SortedFunc(slices.Values(items), Key.compare), func(k Key) bool {
			return k.Namespace == "b" || k.ID[0] != 'a'
		})
		if reverse {
			slices.Reverse(want)
		}
		var got []Key
		for token, more := "", true; more; more = token != "" {
			c, answer := newCall(fmt.Sprintf("prefix=a&filter=Namespace!=b&per_page=%d&reverse=%t&next_token=%s", size, reverse, url.QueryEscape(token)), "")
			page, err := Page(c, slices.Clone(items), self, Itself)
			token = answer.Header().Get("X-Nomad-NextToken")
			if err != nil || len(page) > size || token != "" && len(page) < size {
				t.Fatalf("page %v, token %q: %v", page, token, err)
			}
			got = append(got, page...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestBodyOfUnknownLengthIsBounded(t *testing.T) {
	c, _ := newCall("", strings.Repeat(" ", MaxBody+1))
	c.Request.ContentLength = -1
	if _, err := Decode[struct{}](c); Status(err) != http.StatusRequestEntityTooLarge {
		t.Errorf("got %v", err)
	}
}

func TestQuietStreamHasHeartbeats(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c, answer := newCall("", "")
		err := c.Frames(func(s *Stream) error {
			time.Sleep(2*Heartbeat + time.Second)
			return s.Send("last")
		})
		if got := answer.Body.String(); err != nil || got != "{}\n{}\n\"last\"\n" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestPrettyIsWhatTheLibraryMakesOfTheWhole(t *testing.T) {
	var values *rapid.Generator[any]
	text, nested := rapid.StringMatching(`[a"\\{}\[\],: é]{0,5}`), rapid.Deferred(func() *rapid.Generator[any] { return values })
	values = rapid.OneOf(text.AsAny(), rapid.Int().AsAny(), rapid.SliceOfN(nested, 0, 3).AsAny(), rapid.MapOfN(text, nested, 0, 3).AsAny())
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOf(values).Draw(t, "items")
		c, answer := newCall("pretty", "")
		want, _ := json.MarshalIndent(items, "", indentation)
		if err := ReplyList(c, items, Itself); err != nil || answer.Body.String() != string(want) {
			t.Fatalf("got %s, want %s: %v", answer.Body, want, err)
		}
	})
}

func TestALongReplyFailsWithAStatusOnlyBeforeItHasBegun(t *testing.T) {
	for size, begun := range map[int]bool{10: false, 2 * bufferSize: true} {
		c, _ := newCall("", "")
		err := ReplyList(c, []any{strings.Repeat("x", size), func() {}}, Itself)
		if err == nil || c.answered != begun {
			t.Errorf("after %d bytes the error is %v, and the answer has begun: %t", size, err, c.answered)
		}
	}
}
