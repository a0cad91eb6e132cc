package api

import (
	"net/http"

	"caravan/api/internal/call"
	"caravan/api/wire"
)

const (
	dashboardPath = "/ui/"
	linkPath      = dashboardPath + "sign-in"
	// deadLinkPath is the view that explains a link which has expired or has been used.
	deadLinkPath = dashboardPath + "?link=expired"
)

// serveDashboard answers the only requests that need no token: a browser has none until it has followed its link.
func (s *Server) serveDashboard(c *call.Call) {
	switch path := c.Request.URL.Path; {
	case path == linkPath && c.Request.Method == http.MethodGet:
		next := deadLinkPath
		if cookie, ok := s.gate.SignIn(c.Text("code"), s.tcp.secure()); ok {
			http.SetCookie(c.Writer, cookie)
			next = dashboardPath
		}
		http.Redirect(c.Writer, c.Request, next, http.StatusSeeOther)
	case len(path) < len(dashboardPath):
		http.Redirect(c.Writer, c.Request, dashboardPath, http.StatusSeeOther)
	default:
		s.pages().ServeHTTP(c.Writer, c.Request)
	}
}

func (s *Server) newSignIn(c *call.Call) error {
	code, expires := s.gate.NewLink(c.Caller)
	return s.written(c, wire.SignIn{URL: s.URL() + linkPath + "?code=" + code, Expires: expires})
}

func (s *Server) signOut(c *call.Call) error {
	http.SetCookie(c.Writer, s.gate.SignOut(c.Request))
	return s.written(c, struct{}{})
}
