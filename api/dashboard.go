package api

import (
	"net/http"

	"caravan/api/internal/call"
	"caravan/api/wire"
)

const (
	dashboardPath = "/ui/"
	linkPath      = dashboardPath + "sign-in"
)

// serveDashboard answers the only requests that need no token: a browser has none until it has followed its link.
func (s *Server) serveDashboard(c *call.Call) error {
	switch path := c.Request.URL.Path; {
	case path == linkPath && c.Request.Method == http.MethodGet:
		cookie, err := s.gate.SignIn(c.Text("code"), s.tcp.secure())
		if err != nil {
			return err
		}
		http.SetCookie(c.Writer, cookie)
		fallthrough
	case len(path) < len(dashboardPath):
		http.Redirect(c.Writer, c.Request, dashboardPath, http.StatusSeeOther)
	default:
		s.pages().ServeHTTP(c.Writer, c.Request)
	}
	return nil
}

func (s *Server) newSignIn(c *call.Call) error {
	code, expires := s.gate.NewLink(c.Caller)
	return s.written(c, wire.SignIn{URL: s.URL() + linkPath + "?code=" + code, Expires: expires})
}

func (s *Server) signOut(c *call.Call) error {
	http.SetCookie(c.Writer, s.gate.SignOut(c.Request))
	return s.written(c, struct{}{})
}
