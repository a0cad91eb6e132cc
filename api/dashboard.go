package api

import (
	"net/http"
	"sync"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/ui"
	"caravan/api/wire"
)

const (
	dashboardPath = "/ui/"
	linkPath      = dashboardPath + "sign-in"
	// deadLinkPath is the view that explains a link which has expired or has been used.
	deadLinkPath = dashboardPath + "?link=expired"
)

// dashboard serves the dashboard's files, and begins and ends its sessions.
type dashboard struct {
	*backend

	auth *access.Authenticator
	tcp  *tcpListener
	// pages costs nothing until the dashboard is first opened.
	pages func() http.Handler
}

func newDashboard(b *backend, auth *access.Authenticator, tcp *tcpListener) *dashboard {
	return &dashboard{backend: b, auth: auth, tcp: tcp, pages: sync.OnceValue(ui.Handler)}
}

// serve answers the only requests that need no token: a browser has none until it has followed its link.
func (d *dashboard) serve(c *call.Call) {
	switch path := c.Request.URL.Path; {
	case path == linkPath && c.Request.Method == http.MethodGet:
		next := deadLinkPath
		cookie, proof, ok := d.auth.SignIn(c.Text("code"), d.tcp.secure)
		if ok {
			http.SetCookie(c.Writer, cookie)
			next = dashboardPath + "#session=" + proof // a browser sends a fragment to nobody
		}
		http.Redirect(c.Writer, c.Request, next, http.StatusSeeOther)
	case len(path) < len(dashboardPath):
		http.Redirect(c.Writer, c.Request, dashboardPath, http.StatusSeeOther)
	default:
		d.pages().ServeHTTP(c.Writer, c.Request)
	}
}

func (d *dashboard) newSignIn(c *call.Call) error {
	code, expires := d.auth.NewLink(c.Caller)
	return d.written(c, wire.SignIn{URL: d.tcp.url() + linkPath + "?code=" + code, Expires: expires})
}

func (d *dashboard) signOut(c *call.Call) error {
	http.SetCookie(c.Writer, d.auth.SignOut(c.Request))
	return d.written(c, struct{}{})
}
