package route

import (
	"net/url"
	"testing"

	"pgregory.net/rapid"
)

func index() *Index {
	var x Index
	for _, p := range []Pattern{"/job/parse", "/job/{id}", "/job/{id}/summary", "/job/{id}/versions/{name}/tag", "/job/pool/{id}"} {
		x.Add(p)
	}
	return &x
}

func TestFind(t *testing.T) {
	for _, c := range []struct {
		path    string
		pattern Pattern
		match   Match
	}{
		{"/job/parse", "/job/parse", Match{}},
		{"/job/web", "/job/{id}", Match{ID: "web"}},
		{"/job/summary", "/job/{id}", Match{ID: "summary"}},
		{"/job/a/dispatch-1/summary", "/job/{id}/summary", Match{ID: "a/dispatch-1"}},
		{"/job/a%2Fsummary", "/job/{id}", Match{ID: "a/summary"}},
		{"/job/a/b/versions/v%201/tag", "/job/{id}/versions/{name}/tag", Match{"a/b", "v 1"}},
		{"/job/a/tag", "/job/{id}", Match{ID: "a/tag"}},
		{"/job/pool/x", "/job/pool/{id}", Match{ID: "x"}},
		{"/job/", "", Match{}},
		{"/job/%zz", "", Match{}},
	} {
		if pattern, match := index().Find(c.path); pattern != c.pattern || match != c.match {
			t.Errorf("%s: got %q %+v, want %q %+v", c.path, pattern, match, c.pattern, c.match)
		}
	}
}

func TestAnyEscapedIDComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.StringMatching(`(summary|versions|tag|pool/|[/%a ?é])+`).Draw(t, "id")
		if pattern, match := index().Find("/job/" + url.PathEscape(id) + "/summary"); pattern != "/job/{id}/summary" || match.ID != id {
			t.Fatalf("got %q %+v", pattern, match)
		}
	})
}
