// Package call holds Nomad's conventions for one HTTP exchange: parameters, bodies, errors, blocking queries,
// pages and streams.
package call

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"caravan/api/internal/access"
	"caravan/api/internal/route"
	"caravan/model"
)

// Call is one request, who makes it, and the way to answer it.
type Call struct {
	route.Match

	Pattern route.Pattern
	Request *http.Request
	Writer  http.ResponseWriter
	Caller  access.Caller

	// verb and namespace are what the call has been authorized for.
	verb      access.Verb
	namespace string

	query    url.Values
	body     []byte // nil until it has been read
	invalid  error  // the first parameter that could not be read
	answered bool
}

// New returns the call for a request.
func New(w http.ResponseWriter, r *http.Request) *Call {
	c := &Call{Request: r, Writer: w}
	if r.URL.RawQuery != "" {
		var err error
		c.query, err = url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			c.invalid = model.Invalid.Errorf("the query string cannot be read: %v", err)
		}
	}
	return c
}

// Context ends when the client goes away or the agent stops.
func (c *Call) Context() context.Context { return c.Request.Context() }

// Err returns the complaint about the first malformed parameter that was asked for. A handler reads all of its
// parameters, then checks this once before it acts.
func (c *Call) Err() error { return c.invalid }

// Has reports whether a parameter is present, even without a value.
func (c *Call) Has(name string) bool { return c.query.Has(name) }

// Text returns a parameter, or "".
func (c *Call) Text(name string) string { return c.query.Get(name) }

// Texts returns every value of a parameter.
func (c *Call) Texts(name string) []string { return c.query[name] }

// Flag returns a boolean parameter, or the fallback if it is absent.
func (c *Call) Flag(name string, fallback bool) bool {
	return parameter(c, name, fallback, "true or false", strconv.ParseBool)
}

// Number returns a parameter that is a whole number, or zero.
func (c *Call) Number(name string) uint64 {
	return parameter(c, name, 0, "a whole number", func(text string) (uint64, error) {
		return strconv.ParseUint(text, 10, 63)
	})
}

// Signed returns a parameter that is a whole number which may be negative, or zero.
func (c *Call) Signed(name string) int {
	return parameter(c, name, 0, "a whole number", strconv.Atoi)
}

// Duration returns a parameter such as "30s", or zero.
func (c *Call) Duration(name string) time.Duration {
	return parameter(c, name, 0, "a duration such as 30s", time.ParseDuration)
}

func parameter[T any](c *Call, name string, fallback T, wanted string, parse func(string) (T, error)) T {
	text := c.query.Get(name)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		c.invalid = cmp.Or(c.invalid, model.Invalid.Errorf("the parameter %s must be %s, not %q", name, wanted, text))
		return fallback
	}
	return value
}

// Authorize returns an error unless the caller may do a verb in a namespace, which becomes the call's.
func (c *Call) Authorize(verb access.Verb, namespace string) error {
	c.verb, c.namespace = verb, namespace
	return c.Caller.Authorize(verb, namespace)
}

// Namespace returns the namespace that the call has been authorized for. A handler acts in no other.
func (c *Call) Namespace() string { return c.namespace }

// Covers reports whether a list is to include a namespace: the call asks for it, and the caller may see it.
func (c *Call) Covers(namespace string) bool {
	return (c.namespace == namespace || c.namespace == access.AllNamespaces) && c.Caller.May(c.verb, namespace)
}

// Job returns the job that the path names.
func (c *Call) Job() model.JobKey { return model.JobKey{Namespace: c.Namespace(), ID: c.ID} }

// HasPrefix reports whether an ID begins with the call's prefix parameter, as every ID does if there is none.
func (c *Call) HasPrefix(id string) bool { return strings.HasPrefix(id, c.Text("prefix")) }
