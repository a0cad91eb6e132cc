package api

import (
	"slices"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/catalog"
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
		return slices.DeleteFunc(catalog.Routable(v.Catalog().All()), func(e model.Endpoint) bool { return !c.HasPrefix(e.Name) })
	})
	if err != nil {
		return err
	}
	found, err = call.Filter(c, found)
	if err != nil {
		return err
	}
	return call.ReplyList(c, render.Catalog(found), call.Itself)
}

func (h serviceHandlers) readService(c *call.Call) error {
	found, err := h.registrations(c, func(v *store.View) []model.Endpoint {
		return catalog.Routable(slices.DeleteFunc(v.Catalog().Named(c.ID), func(e model.Endpoint) bool { return e.Name != c.ID }))
	})
	if err != nil {
		return err
	}
	found, err = call.Page(c, found, registrationKey, call.Itself)
	if err != nil {
		return err
	}
	if choice := c.Text("choose"); choice != "" {
		found, err = choose(found, choice)
		if err != nil {
			return err
		}
	}
	return call.ReplyList(c, found, call.Itself)
}

// choose picks COUNT instances for a KEY.
func choose(instances []*nomad.ServiceRegistration, choice string) ([]*nomad.ServiceRegistration, error) {
	number, key, _ := strings.Cut(choice, "|")
	count, err := strconv.Atoi(number)
	if err != nil || count < 1 || key == "" {
		return nil, model.Invalid.Errorf("the parameter choose must be COUNT|KEY, such as 2|abc, not %q", choice)
	}
	return catalog.Choose(instances, func(r *nomad.ServiceRegistration) string { return r.ID }, key, count), nil
}

func (h serviceHandlers) replyServices(c *call.Call, pick func(*store.View) []model.Endpoint) error {
	found, err := h.registrations(c, pick)
	if err != nil {
		return err
	}
	return call.ReplyPage(c, found, registrationKey)
}

func (h serviceHandlers) jobServices(c *call.Call) error {
	key := c.Job()
	_, err := lookUpNow(h.backend, c, "job "+key.String(), versionTopics(), func(v *store.View) *model.Job { return v.Job(key) })
	if err != nil {
		return err
	}
	return h.replyServices(c, func(v *store.View) []model.Endpoint { return v.Catalog().Of(v.Allocs(key)...) })
}

func (h serviceHandlers) allocServices(c *call.Call) error {
	return h.replyServices(c, func(v *store.View) []model.Endpoint { return v.Catalog().Of(v.Alloc(model.AllocID(c.ID))) })
}
