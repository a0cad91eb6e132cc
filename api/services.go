package api

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// serviceHandlers read the service catalog.
type serviceHandlers struct{ *backend }

// registrations is a blocking query for entries of the catalog.
func (h serviceHandlers) registrations(c *call.Call, pick func(*store.View) []model.Endpoint) ([]*nomad.ServiceRegistration, error) {
	endpoints, err := call.Query(c, h.store, topicsOf(store.KindCatalog), pick)
	endpoints = slices.DeleteFunc(endpoints, func(e model.Endpoint) bool { return !c.Covers(e.Alloc.Job.Namespace) })
	return render.Each(endpoints, render.Registration), err
}

func registrationKey(r *nomad.ServiceRegistration) call.Key {
	return call.Key{Namespace: r.Namespace, ID: r.ID}
}

func (h serviceHandlers) listServices(c *call.Call) error {
	found, err := h.registrations(c, func(v *store.View) []model.Endpoint {
		return slices.DeleteFunc(render.Routable(v.AllEndpoints()), func(e model.Endpoint) bool { return !c.HasPrefix(e.Name) })
	})
	if err != nil {
		return err
	}
	if found, err = call.Filter(c, found); err != nil {
		return err
	}
	return c.Reply(render.Catalog(found))
}

func (h serviceHandlers) readService(c *call.Call) error {
	found, err := h.registrations(c, func(v *store.View) (endpoints []model.Endpoint) {
		keys := []store.ServiceKey{{Namespace: c.Namespace(), Name: c.ID}}
		if c.Namespace() == access.AllNamespaces {
			keys = slices.DeleteFunc(v.Services(), func(key store.ServiceKey) bool { return key.Name != c.ID })
		}
		for _, key := range keys {
			endpoints = append(endpoints, v.Endpoints(key)...)
		}
		return render.Routable(endpoints)
	})
	if err != nil {
		return err
	}
	if found, err = call.Page(c, found, registrationKey, call.Itself); err != nil {
		return err
	}
	if choice := c.Text("choose"); choice != "" {
		if found, err = choose(found, choice); err != nil {
			return err
		}
	}
	return c.Reply(found)
}

// choose picks COUNT instances for a KEY by rendezvous hashing, so that one that comes or goes moves few keys.
func choose(instances []*nomad.ServiceRegistration, choice string) ([]*nomad.ServiceRegistration, error) {
	number, key, _ := strings.Cut(choice, "|")
	count, err := strconv.Atoi(number)
	if err != nil || count < 1 || key == "" {
		return nil, model.Invalid.Errorf("the parameter choose must be COUNT|KEY, such as 2|abc, not %q", choice)
	}
	score := func(r *nomad.ServiceRegistration) []byte { return new(sha256.Sum256([]byte(key + "\x00" + r.ID)))[:] }
	slices.SortFunc(instances, func(a, b *nomad.ServiceRegistration) int { return bytes.Compare(score(a), score(b)) })
	return instances[:min(count, len(instances))], nil
}

func (h serviceHandlers) replyServices(c *call.Call, pick func(*store.View) []model.Endpoint) error {
	found, err := h.registrations(c, pick)
	if err != nil {
		return err
	}
	return call.ReplyPage(c, found, registrationKey)
}

func (h serviceHandlers) jobServices(c *call.Call) error {
	return h.replyServices(c, func(v *store.View) []model.Endpoint { return v.EndpointsOf(v.Allocs(c.Job())...) })
}

func (h serviceHandlers) allocServices(c *call.Call) error {
	return h.replyServices(c, func(v *store.View) []model.Endpoint { return v.EndpointsOf(v.Alloc(model.AllocID(c.ID))) })
}
