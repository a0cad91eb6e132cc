package access

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"caravan/model"
	"caravan/store"
)

// Listener is the kind of listener that a request came through.
type Listener uint8

// The kinds of listener.
const (
	// Network is TCP, where every request needs a token or a session.
	Network Listener = iota
	// Socket is agent.sock. Whoever can open it is an admin, unless they show a lesser token.
	Socket
	// Peer connections come from other nodes, which have checked the token.
	Peer
	// TaskSocket is a task's secrets/api.sock, where every request needs a token.
	TaskSocket
	// Consul is the port of Consul's API, whose clients send a token in ways of their own.
	Consul
)

// Options is what an authenticator checks credentials against.
type Options struct {
	Store *store.Store
	Now   func() time.Time
	// AdminSecret is this node's own admin token.
	AdminSecret string
	// TaskOf says whose token a secret is, if it is a live task's.
	TaskOf func(secret string) (alloc *model.Alloc, task string, ok bool)
	// Cookie names the session's cookie. Browsers share cookies between the ports of a host, so each node
	// needs a name of its own.
	Cookie string
}

// Authenticator turns credentials into callers.
type Authenticator struct {
	store     *store.Store
	now       func() time.Time
	adminHash Hash
	taskOf    func(secret string) (*model.Alloc, string, bool)
	cookie    string

	links, sessions tickets
}

// NewAuthenticator returns an authenticator.
func NewAuthenticator(o Options) *Authenticator {
	return &Authenticator{store: o.Store, now: o.Now, adminHash: HashOf(o.AdminSecret), taskOf: o.TaskOf, cookie: o.Cookie}
}

// Identify returns who makes a request. Its errors are of the kind [model.Forbidden].
func (a *Authenticator) Identify(via Listener, r *http.Request) (Caller, error) {
	if via == Peer {
		return relayed(r.Header.Get(RelayHeader))
	}
	if via == Consul {
		return a.byConsulsToken(r)
	}
	if secret := secretOf(r); secret != "" {
		return a.bySecret(secret)
	}
	if via == Socket {
		return admin(), nil
	}
	if cookie, err := r.Cookie(a.cookie); err == nil && via == Network {
		return a.bySession(cookie.Value, r)
	}
	return Caller{}, denied("this request has no token; send one in the X-Nomad-Token header")
}

func (a *Authenticator) byConsulsToken(r *http.Request) (Caller, error) {
	secret := cmp.Or(strings.TrimSpace(r.Header.Get("X-Consul-Token")), secretOf(r), r.URL.Query().Get("token"))
	if secret == "" {
		return Caller{}, denied("keys are variables, and need a deploy token or a task's; set CONSUL_HTTP_TOKEN, or send X-Consul-Token")
	}
	return a.bySecret(secret)
}

func secretOf(r *http.Request) string {
	if secret := r.Header.Get("X-Nomad-Token"); secret != "" {
		return strings.TrimSpace(secret)
	}
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret)
	}
	return ""
}

// bySecret compares hashes, so the time that it takes tells nothing about a secret.
func (a *Authenticator) bySecret(secret string) (Caller, error) {
	hash := HashOf(secret)
	if hash == a.adminHash {
		return admin(), nil
	}
	if token := a.token(hash); token != nil {
		return a.holderOf(token)
	}
	if token := a.token(scopedHashOf(secret)); token != nil {
		if len(token.Namespaces) == 0 {
			return Caller{}, denied("the token %q lost its namespaces in a snapshot of the first release; create it anew", token.Name)
		}
		return a.holderOf(token)
	}
	if alloc, task, ok := a.taskOf(secret); ok {
		shared := store.Get(a.store, func(v *store.View) []string { return v.SharedWith(alloc.Job) })
		return Caller{Task: &Task{model.Workload{Job: alloc.Job, Group: alloc.Group, Task: task, Shared: shared}, alloc.ID}}, nil
	}
	return Caller{}, denied("the token is not known: it is mistyped or revoked, or is another node's admin.token")
}

func (a *Authenticator) holderOf(token *model.Token) (Caller, error) {
	if a.expired(token.Expires) {
		return Caller{}, denied("the token %q expired at %s", token.Name, token.Expires.UTC().Format(time.RFC3339))
	}
	rawExec := token.RawExec || token.Role == model.Admin
	return Caller{Role: token.Role, RawExec: rawExec, Namespaces: token.Namespaces, Expires: token.Expires, Token: token}, nil
}

func (a *Authenticator) token(hash Hash) *model.Token {
	return store.Get(a.store, func(v *store.View) *model.Token { return v.Token(hash) })
}

func (a *Authenticator) expired(expires time.Time) bool {
	return !expires.IsZero() && !a.now().Before(expires)
}

// While returns a context that ends when the caller's rights do.
func (a *Authenticator) While(parent context.Context, caller Caller) (context.Context, context.CancelFunc) {
	ctx, cancelFor := context.WithCancelCause(parent)
	cancel := func() { cancelFor(denied("the token or session has ended since this request began")) }
	if !caller.Expires.IsZero() {
		expiry := time.AfterFunc(caller.Expires.Sub(a.now()), cancel)
		context.AfterFunc(ctx, func() { expiry.Stop() })
	}
	if caller.session != nil {
		stop := context.AfterFunc(caller.session, cancel)
		context.AfterFunc(ctx, func() { stop() })
	}
	cancelOnce := func(over func(*store.View) bool, topics ...store.Topic) {
		defer cancel()
		a.store.Until(ctx, over, topics...) //nolint:errcheck // Either way the context is to end.
	}
	switch token, task := caller.Token, caller.Task; {
	case token != nil:
		go cancelOnce(func(v *store.View) bool { return v.Token(token.Hash) == nil }, store.KindToken.Topic())
	case task != nil:
		go cancelOnce(func(v *store.View) bool {
			report := v.Report(task.Alloc)
			unshared := slices.ContainsFunc(task.Shared, func(prefix string) bool { return v.Share(task.Job.Family(), prefix) == nil })
			return report == nil || !report.Live() || unshared
		}, store.JobTopic(task.Job), store.KindShare.Topic())
	}
	return ctx, cancel
}
