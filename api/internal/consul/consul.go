// Package consul answers the reads of Consul's HTTP API that proxies and Prometheus make, from Caravan's own service
// catalog and variables. It has a port of its own, on which only the keys need a token.
package consul

import (
	"cmp"
	"fmt"
	"net/http"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/route"
	"caravan/model"
	"caravan/store"
)

// API is one node's side of Consul's API.
type API struct {
	store *store.Store
	auth  *access.Authenticator
	self  model.NodeID

	index    route.Index
	handlers map[route.Pattern]func(*call.Call) error
}

// New returns the API of the node self.
func New(s *store.Store, auth *access.Authenticator, self model.NodeID) *API {
	a := &API{store: s, auth: auth, self: self}
	a.handlers = map[route.Pattern]func(*call.Call) error{
		"/v1/catalog/datacenters":        a.datacenters,
		"/v1/catalog/nodes":              a.catalogNodes,
		"/v1/catalog/services":           a.catalogServices,
		"/v1/catalog/service/{id}":       a.catalogService,
		"/v1/catalog/node/{id}":          a.catalogNode,
		"/v1/catalog/node-services/{id}": a.catalogNodeServices,
		"/v1/health/service/{id}":        a.healthService,
		"/v1/health/checks/{id}":         a.healthChecks,
		"/v1/health/node/{id}":           a.healthNode,
		"/v1/health/state/{id}":          a.healthState,
		"/v1/agent/self":                 a.agentSelf,
		"/v1/agent/members":              a.agentMembers,
		"/v1/agent/services":             a.agentServices,
		"/v1/agent/checks":               a.agentChecks,
		"/v1/status/leader":              a.leader,
		"/v1/status/peers":               a.peers,
		"/v1/kv/":                        a.readKeys,
		"/v1/kv/{id}":                    a.readKeys,
	}
	for pattern := range a.handlers {
		a.index.Add(pattern)
	}
	return a
}

// Serve answers a call, or returns the error to answer it with.
func (a *API) Serve(c *call.Call) error {
	method, path := c.Request.Method, c.Request.URL.EscapedPath()
	c.Pattern, c.Match = a.index.Find(path)
	handle := a.handlers[c.Pattern]
	switch {
	case method != http.MethodGet:
		return notImplemented("%s %s: it serves only reads. A service is registered by a job's service block, and a key is "+
			"written with `agent var put consul/FOLDER NAME=VALUE`", method, path)
	case handle == nil:
		return notImplemented("%s: it serves the catalog, health and keys; docs/consul.md lists the endpoints", path)
	case c.Text("peer") != "" || cmp.Or(c.Text("partition"), "default") != "default":
		return notImplemented("peers or partitions")
	default:
		return handle(c)
	}
}

func notImplemented(format string, args ...any) error {
	return &call.Error{
		Status:  http.StatusNotImplemented,
		Message: "This is Caravan, which does not implement Consul's " + fmt.Sprintf(format, args...),
	}
}

// flag reads a parameter that counts as true if it has no value, as in ?passing.
func flag(c *call.Call, name string) bool { return c.Flag(name, c.Has(name)) }

// namespaceOf returns the namespace that a call names in the way of Consul Enterprise, or "".
func namespaceOf(c *call.Call) string {
	return cmp.Or(c.Text("ns"), c.Request.Header.Get("X-Consul-Namespace"))
}

// replyFiltered answers with those items of a list that match the parameter filter.
func replyFiltered[T any](c *call.Call, items []T) error {
	items, err := call.Filter(c, items)
	if err != nil {
		return err
	}
	return call.ReplyList(c, items, call.Itself)
}

// filteredByID is for the answers that are an object, with a member for each item that matches the parameter filter.
func filteredByID[T any](c *call.Call, items []T, id func(T) string) (map[string]T, error) {
	items, err := call.Filter(c, items)
	byID := make(map[string]T, len(items))
	for _, item := range items {
		byID[id(item)] = item
	}
	return byID, err
}
