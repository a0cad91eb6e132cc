package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/route"
	"caravan/model"
)

type handler func(*call.Call) error

// endpoint is one line of the table of routes.
type endpoint struct {
	method  string
	pattern route.Pattern
	role    model.Role
	tasks   bool // a task's token will do instead of the role
	handle  handler
}

type router struct {
	index     route.Index
	endpoints map[route.Pattern]map[string]*endpoint // by method
}

func newRouter(table []endpoint) *router {
	r := &router{endpoints: make(map[route.Pattern]map[string]*endpoint, len(table))}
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
		c.Match = match
		return e, nil
	}
	if err := lacking(path); err != nil {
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

func (s *Server) handle(door access.Door, w http.ResponseWriter, r *http.Request) {
	c := call.New(w, r)
	err := s.contained(door, c)
	if err == nil {
		return
	}
	if errors.Is(err, context.Canceled) {
		// The only other cause is a client that has gone, and reads no answer.
		err = model.Unavailable.Errorf("the agent is stopping; try again, or ask another node")
	}
	if call.Status(err) == http.StatusInternalServerError && r.Context().Err() == nil {
		s.log.Error("API request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	c.Fail(err)
}

// contained turns a panic into an error for this one request.
func (s *Server) contained(door access.Door, c *call.Call) (err error) {
	defer func() {
		switch value := recover(); value {
		case nil:
		case http.ErrAbortHandler:
			panic(value)
		default:
			s.log.Error("API handler panicked", "panic", value, "stack", string(debug.Stack()))
			err = errors.New("this request met a bug in Caravan; the agent's log has the details")
		}
	}()
	return s.dispatch(door, c)
}

func (s *Server) dispatch(door access.Door, c *call.Call) (err error) {
	if path := c.Request.URL.Path; door == access.Network && (path == "/" || strings.HasPrefix(path+"/", dashboardPath)) {
		s.serveDashboard(c)
		return nil
	}
	if c.Caller, err = s.gate.Identify(door, c.Request); err != nil {
		return err
	}
	e, err := s.router.find(c)
	if err != nil {
		return err
	}
	if !e.tasks || c.Caller.Task == nil {
		if err := c.Caller.Need(e.role); err != nil {
			return err
		}
	}
	if err := errors.Join(c.Err(), checkRegion(c.Text("region")), checkScope(c.Namespace())); err != nil {
		return err
	}
	// A read may block or stream for long, and must not outlast the rights that it was made with.
	if e.method == http.MethodGet && c.Caller.Transient() {
		ctx, cancel := s.gate.While(c.Context(), c.Caller)
		defer cancel()
		c.Request = c.Request.WithContext(ctx)
	}
	return e.handle(c)
}

func checkRegion(region string) error {
	if region != "" && region != model.Region {
		return model.Invalid.Errorf("there is no region %q: a Caravan cluster is the one region %q", region, model.Region)
	}
	return nil
}

func checkScope(namespace string) error {
	if namespace == call.AllNamespaces {
		return nil
	}
	return checkNamespace(namespace)
}
