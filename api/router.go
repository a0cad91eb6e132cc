package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/consul"
	"caravan/api/internal/route"
	"caravan/model"
)

type handler func(*call.Call) error

// endpoint is one line of the table of routes. Its handler runs only once the caller has been authorized for the
// verb, in the namespace that the scope finds.
type endpoint struct {
	method  string
	pattern route.Pattern
	verb    access.Verb
	scope   scope
	handle  handler
}

// router takes each request from its credentials to its handler.
type router struct {
	auth      *access.Authenticator
	dashboard *dashboard
	consul    *consul.API
	log       *slog.Logger
	// public has, by path, the handlers that need no token.
	public    map[string]handler
	index     route.Index
	endpoints map[route.Pattern]map[string]*endpoint // by method
}

func newRouter(auth *access.Authenticator, dashboard *dashboard, table []endpoint, log *slog.Logger) *router {
	r := &router{auth: auth, dashboard: dashboard, log: log, endpoints: make(map[route.Pattern]map[string]*endpoint, len(table))}
	for i := range table {
		e := &table[i]
		if r.endpoints[e.pattern] == nil {
			r.endpoints[e.pattern] = map[string]*endpoint{}
			r.index.Add(e.pattern)
		}
		r.endpoints[e.pattern][e.method] = e
	}
	return r
}

// find returns the endpoint for a call, and fills in the call's wildcards.
func (r *router) find(c *call.Call) (*endpoint, error) {
	method, path := c.Request.Method, c.Request.URL.EscapedPath()
	if method == http.MethodPost {
		method = http.MethodPut
	}
	pattern, match := r.index.Find(path)
	if e := r.endpoints[pattern][method]; e != nil {
		c.Pattern, c.Match = pattern, match
		return e, nil
	}
	if err := unsupported(path); err != nil {
		return nil, err
	}
	if pattern == "" {
		return nil, model.NotFound.Errorf("Caravan has no endpoint %s; docs/api.md lists those that it has", path)
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(r.endpoints[pattern])), ", ")
	c.Writer.Header().Set("Allow", allowed)
	return nil, &call.Error{
		Status:  http.StatusMethodNotAllowed,
		Message: fmt.Sprintf("%s takes %s, not %s", path, allowed, c.Request.Method),
	}
}

func (r *router) handle(via access.Listener, w http.ResponseWriter, request *http.Request) {
	c := call.New(w, request)
	err := r.recovering(via, c)
	if err == nil {
		return
	}
	if errors.Is(err, context.Canceled) {
		// The only other cause is a client that has gone, and reads no answer.
		err = model.Unavailable.Errorf("the agent is stopping; try again, or ask another node")
	}
	if call.Status(err) == http.StatusInternalServerError && request.Context().Err() == nil {
		r.log.Error("API request failed", "method", request.Method, "path", request.URL.Path, "error", err)
	}
	c.Fail(err)
}

// recovering turns a panic into an error for this one request.
func (r *router) recovering(via access.Listener, c *call.Call) (err error) {
	defer func() {
		switch value := recover(); value {
		case nil:
		case http.ErrAbortHandler:
			panic(value)
		default:
			r.log.Error("API handler panicked", "panic", value, "stack", string(debug.Stack()))
			err = errors.New("this request met a bug in Caravan; the agent's log has the details")
		}
	}()
	return r.dispatch(via, c)
}

func (r *router) dispatch(via access.Listener, c *call.Call) (err error) {
	if via == access.Consul {
		return r.consul.Serve(c)
	}
	if path := c.Request.URL.Path; via == access.Network && (path == "/" || strings.HasPrefix(path+"/", dashboardPath)) {
		r.dashboard.serve(c)
		return nil
	}
	if handle := r.public[c.Request.URL.Path]; handle != nil && c.Request.Method == http.MethodGet {
		return handle(c)
	}
	c.Caller, err = r.auth.Identify(via, c.Request)
	if err != nil {
		return err
	}
	e, err := r.find(c)
	if err != nil {
		return err
	}
	if err := e.authorize(c); err != nil {
		return err
	}
	// A read may block or stream for long, and must not outlast the rights that it was made with.
	if e.method == http.MethodGet && c.Caller.Transient() {
		ctx, cancel := r.auth.While(c.Context(), c.Caller)
		defer cancel()
		c.Request = c.Request.WithContext(ctx)
	}
	return e.handle(c)
}

// authorize asks twice. Finding the namespace may mean reading a body or asking peers for an alloc, and a caller
// who may do the verb nowhere must neither cause that work nor learn from a 404 which IDs exist.
func (e *endpoint) authorize(c *call.Call) error {
	if err := cmp.Or(c.Caller.Authorize(e.verb, access.AllNamespaces), c.Err()); err != nil {
		return err
	}
	namespace, err := e.scope(c)
	if err != nil {
		return err
	}
	return c.Authorize(e.verb, namespace)
}
