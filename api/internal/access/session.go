package access

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// The bounds of dashboard sessions. Links and sessions are kept in memory, so they belong to one run of one node.
const (
	LinkLifetime    = 5 * time.Minute
	SessionLifetime = 12 * time.Hour
	// MaxSessions also bounds the unused links. One more ends the one that was next to expire.
	MaxSessions = 1024
)

// NewLink returns the code for a sign-in link, which gives the caller's rights to the first who shows it.
func (g *Gate) NewLink(caller Caller) (code string, expires time.Time) {
	expires = g.limit(caller, LinkLifetime)
	return g.links.issue(pass{caller: caller, expires: expires}), expires
}

// SignIn uses up a link's code, and returns the cookie of a new session. It reports false if the link has expired
// or has been used.
func (g *Gate) SignIn(code string, secure bool) (*http.Cookie, bool) {
	link, ok := g.links.take(code)
	if !ok || !g.honours(link) {
		return nil, false
	}
	caller := link.caller
	caller.Expires = g.limit(caller, SessionLifetime)
	cookie := g.newCookie(secure)
	// A session that was asked for from another ends with it.
	var end context.CancelFunc
	caller.session, end = context.WithCancel(cmp.Or(caller.session, context.Background()))
	cookie.Value = g.sessions.issue(pass{caller, caller.Expires, end})
	return cookie, true
}

// SignOut ends the request's session, if it has one, with all that is under way in it, and returns the cookie that removes it from the browser.
func (g *Gate) SignOut(r *http.Request) *http.Cookie {
	if cookie, err := r.Cookie(g.cookie); err == nil {
		g.sessions.take(cookie.Value)
	}
	cookie := g.newCookie(r.TLS != nil)
	cookie.MaxAge = -1
	return cookie
}

func (g *Gate) newCookie(secure bool) *http.Cookie {
	return &http.Cookie{Name: g.cookie, Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode}
}

func (g *Gate) bySession(secret string, r *http.Request) (Caller, error) {
	// Websockets are opened with GET, and so are some of Nomad's writes, so every method is checked as a write.
	asWrite := *r
	asWrite.Method = http.MethodPost
	if http.NewCrossOriginProtection().Check(&asWrite) != nil {
		return Caller{}, denied("a dashboard session cannot be used from another site")
	}
	session, ok := g.sessions.find(secret)
	if !ok || !g.honours(session) {
		return Caller{}, denied("the session has ended; run `agent ui` for a new sign-in link")
	}
	return session.caller, nil
}

// limit returns when something lasting this long ends, if it is not to outlast the caller's rights.
func (g *Gate) limit(caller Caller, lifetime time.Duration) time.Time {
	end := g.now().Add(lifetime)
	if !caller.Expires.IsZero() && caller.Expires.Before(end) {
		return caller.Expires
	}
	return end
}

func (g *Gate) honours(p pass) bool {
	token, session := p.caller.Token, p.caller.session
	return !g.expired(p.expires) && (token == nil || g.token(token.Hash) != nil) && (session == nil || session.Err() == nil)
}

// pass is a link or a session.
type pass struct {
	caller  Caller
	expires time.Time
	end     context.CancelFunc // ends a session's requests; nil for a link
}

type passes struct {
	mu     sync.Mutex
	byHash map[Hash]pass
}

func (ps *passes) issue(p pass) (secret string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byHash == nil {
		ps.byHash = map[Hash]pass{}
	}
	if len(ps.byHash) >= MaxSessions {
		ps.remove(slices.MinFunc(slices.Collect(maps.Keys(ps.byHash)), func(a, b Hash) int {
			return ps.byHash[a].expires.Compare(ps.byHash[b].expires)
		}))
	}
	secret = NewSecret()
	ps.byHash[HashOf(secret)] = p
	return secret
}

func (ps *passes) find(secret string) (pass, bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, ok := ps.byHash[HashOf(secret)]
	return p, ok
}

func (ps *passes) take(secret string) (pass, bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.remove(HashOf(secret))
}

func (ps *passes) remove(hash Hash) (pass, bool) {
	p, ok := ps.byHash[hash]
	delete(ps.byHash, hash)
	if p.end != nil {
		p.end()
	}
	return p, ok
}
