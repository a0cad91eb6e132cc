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
func (a *Authenticator) NewLink(caller Caller) (code string, expires time.Time) {
	expires = a.limit(caller, LinkLifetime)
	return a.links.issue(ticket{caller: caller, expires: expires}), expires
}

// ProofHeader carries the half of a session's credentials that the dashboard's script keeps.
//
// A cookie alone would not do. A browser sends a host's cookies to all of its ports, so whoever opened the page of a
// task on the same node would hand that task the session. A script's storage belongs to one port.
const ProofHeader = "X-Caravan-Session"

// SignIn uses up a link's code, and returns the cookie of a new session and the value for its [ProofHeader]. It
// reports false if the link has expired or has been used.
func (a *Authenticator) SignIn(code string, secure bool) (cookie *http.Cookie, proof string, ok bool) {
	link, ok := a.links.take(code)
	if !ok || !a.valid(link) {
		return nil, "", false
	}
	caller := link.caller
	caller.Expires = a.limit(caller, SessionLifetime)
	cookie, proof = a.newCookie(secure), NewSecret()
	// A session that was asked for from another ends with it.
	var end context.CancelFunc
	caller.session, end = context.WithCancel(cmp.Or(caller.session, context.Background()))
	cookie.Value = a.sessions.issue(ticket{caller, caller.Expires, HashOf(proof), end})
	return cookie, proof, true
}

// SignOut ends the request's session, if it has one, with all that is under way in it, and returns the cookie that removes it from the browser.
func (a *Authenticator) SignOut(r *http.Request) *http.Cookie {
	if cookie, err := r.Cookie(a.cookie); err == nil {
		a.sessions.take(cookie.Value)
	}
	cookie := a.newCookie(r.TLS != nil)
	cookie.MaxAge = -1
	return cookie
}

func (a *Authenticator) newCookie(secure bool) *http.Cookie {
	return &http.Cookie{Name: a.cookie, Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode}
}

func (a *Authenticator) bySession(secret string, r *http.Request) (Caller, error) {
	// Websockets are opened with GET, and so are some of Nomad's writes, so every method is checked as a write.
	asWrite := *r
	asWrite.Method = http.MethodPost
	if http.NewCrossOriginProtection().Check(&asWrite) != nil {
		return Caller{}, denied("a dashboard session cannot be used from another site")
	}
	session, ok := a.sessions.find(secret)
	if !ok || !a.valid(session) || session.proof != HashOf(r.Header.Get(ProofHeader)) {
		return Caller{}, denied("the session has ended; run `agent ui` for a new sign-in link")
	}
	return session.caller, nil
}

// limit returns when something lasting this long ends, if it is not to outlast the caller's rights.
func (a *Authenticator) limit(caller Caller, lifetime time.Duration) time.Time {
	end := a.now().Add(lifetime)
	if !caller.Expires.IsZero() && caller.Expires.Before(end) {
		return caller.Expires
	}
	return end
}

func (a *Authenticator) valid(t ticket) bool {
	token, session := t.caller.Token, t.caller.session
	return !a.expired(t.expires) && (token == nil || a.token(token.Hash) != nil) && (session == nil || session.Err() == nil)
}

// ticket is a link or a session.
type ticket struct {
	caller  Caller
	expires time.Time

	// A link has neither of these.
	proof Hash
	end   context.CancelFunc // ends the session's requests
}

type tickets struct {
	mu     sync.Mutex
	byHash map[Hash]ticket
}

func (ts *tickets) issue(t ticket) (secret string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byHash == nil {
		ts.byHash = map[Hash]ticket{}
	}
	if len(ts.byHash) >= MaxSessions {
		ts.remove(slices.MinFunc(slices.Collect(maps.Keys(ts.byHash)), func(a, b Hash) int {
			return ts.byHash[a].expires.Compare(ts.byHash[b].expires)
		}))
	}
	secret = NewSecret()
	ts.byHash[HashOf(secret)] = t
	return secret
}

func (ts *tickets) find(secret string) (ticket, bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, ok := ts.byHash[HashOf(secret)]
	return t, ok
}

func (ts *tickets) take(secret string) (ticket, bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.remove(HashOf(secret))
}

func (ts *tickets) remove(hash Hash) (ticket, bool) {
	t, ok := ts.byHash[hash]
	delete(ts.byHash, hash)
	if t.end != nil {
		t.end()
	}
	return t, ok
}
