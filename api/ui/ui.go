// Package ui is the dashboard: a page of plain ES modules, embedded in the binary.
//
// The files hold no data and are open to all. The page reads the cluster through the HTTP API, with the rights of
// its session, so a node does no work for the dashboard while nobody looks at it.
package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed assets
var assets embed.FS

const (
	root = "/ui/"
	page = "index.html"

	// policy allows the embedded files and the node's own API, and nothing inline. With trusted types required and
	// none defined, the browser refuses to turn any string into markup, so users' text can only be text.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

// Handler serves the dashboard under /ui/. Every path outside /ui/assets/ is a view, and gets the page.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard's files can only be read: the API is under /v1/", http.StatusMethodNotAllowed)
		return
	}
	name, isAsset := strings.CutPrefix(r.URL.Path, root+"assets/")
	if !isAsset {
		name = page
	}
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.Error(w, "the dashboard has no such file", http.StatusNotFound)
		return
	}
	header.Set("Content-Type", contentType(name))
	// A browser asks again each time, so that an upgraded node never runs beside half of an old dashboard.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// contentType does not ask package mime, which would load the host's tables into memory and may be misled by them.
func contentType(name string) string {
	switch path.Ext(name) {
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	default:
		return "text/html; charset=utf-8"
	}
}
