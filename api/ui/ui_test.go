package ui

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func fetch(method, target string, header ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	Handler().ServeHTTP(response, request)
	return response
}

func TestEveryAnswerIsUnderThePolicy(t *testing.T) {
	for _, want := range []struct {
		method, target string
		status         int
		contentType    string
	}{
		{http.MethodGet, "/ui/", http.StatusOK, "text/html"},
		{http.MethodGet, "/ui/jobs/main.js@default", http.StatusOK, "text/html"},
		{http.MethodHead, "/ui/assets/main.js", http.StatusOK, "text/javascript"},
		{http.MethodGet, "/ui/assets/css/theme.css", http.StatusOK, "text/css"},
		{http.MethodGet, "/ui/assets/icon.svg", http.StatusOK, "image/svg+xml"},
		{http.MethodGet, "/ui/assets/css", http.StatusNotFound, "text/plain"},
		{http.MethodGet, "/ui/assets/../ui.go", http.StatusNotFound, "text/plain"},
		{http.MethodPost, "/ui/", http.StatusMethodNotAllowed, "text/plain"},
	} {
		got := fetch(want.method, want.target)
		if got.Code != want.status || !strings.HasPrefix(got.Header().Get("Content-Type"), want.contentType) {
			t.Errorf("%+v: got %d and %s", want, got.Code, got.Header().Get("Content-Type"))
		}
		if csp := got.Header().Get("Content-Security-Policy"); !strings.HasPrefix(csp, "default-src 'none'") || strings.Contains(csp, "unsafe") {
			t.Errorf("%+v: the policy is %q", want, csp)
		}
	}
}

func TestOnlyChangedFilesAreSentAgain(t *testing.T) {
	etag := fetch(http.MethodGet, "/ui/assets/main.js").Header().Get("ETag")
	if got := fetch(http.MethodGet, "/ui/assets/main.js", "If-None-Match", etag).Code; got != http.StatusNotModified {
		t.Errorf("the same file: got %d", got)
	}
	if got := fetch(http.MethodGet, "/ui/assets/routes.js", "If-None-Match", etag).Code; got != http.StatusOK {
		t.Errorf("another file: got %d", got)
	}
}

// With no build step, nothing else notices a broken import on a machine that has no browser.
func TestThePageLoadsEveryFileAndNoOther(t *testing.T) {
	reference := regexp.MustCompile(`(?m)(?:^import (?:.* from )?|href=|src=)"([^"]+)"`)
	loaded := map[string]bool{}
	var load func(target string)
	load = func(target string) {
		if loaded[target] {
			return
		}
		loaded[target] = true
		response := fetch(http.MethodGet, target)
		if response.Code != http.StatusOK || !strings.HasPrefix(target, root+"assets/") {
			t.Fatalf("%s is not among the embedded files", target)
		}
		for _, match := range reference.FindAllStringSubmatch(response.Body.String(), -1) {
			if next := match[1]; path.IsAbs(next) {
				load(next)
			} else {
				load(path.Join(path.Dir(target), next))
			}
		}
	}
	load(root + "assets/" + page)
	err := fs.WalkDir(assets, "assets", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !loaded[root+name] {
			t.Errorf("nothing loads %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
