package events

import (
	"reflect"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// Event says that one thing has changed, and how it is now.
type Event struct {
	Topic      nomad.Topic
	Type       string
	Key        string
	Namespace  string
	FilterKeys []string
	Index      model.Index
	Payload    Payload

	// convert fills in the payload where that is too slow to do while the store is held.
	convert func(*Payload) error
}

// Payload has one of its pointers set.
type Payload struct {
	Job        *nomad.Job                 `json:",omitempty"`
	Deleted    bool                       `json:",omitempty"` // the job has been purged
	Allocation *render.Detail             `json:",omitempty"`
	Deployment *nomad.Deployment          `json:",omitempty"`
	Evaluation *nomad.Evaluation          `json:",omitempty"`
	Node       *nomad.Node                `json:",omitempty"`
	Service    *nomad.ServiceRegistration `json:",omitempty"`
}

func (e *Event) fill(index model.Index) error {
	e.Index = index
	if e.convert == nil {
		return nil
	}
	return e.convert(&e.Payload)
}

// describe returns the events that the subscriber wants. Records that have been collected make none.
func (f *Feed) describe(v *store.View, changed []subject) (events []*Event) {
	var allocs []*model.Alloc
	for _, s := range changed {
		switch s.topic {
		case nomad.TopicJob:
			events = append(events, f.jobEvent(v, s.job))
		case nomad.TopicService:
			events = append(events, f.serviceEvents(v, s.job)...)
		case nomad.TopicAllocation:
			if a := v.Alloc(model.AllocID(s.id)); a != nil {
				allocs = append(allocs, a)
			}
		case nomad.TopicDeployment:
			if d := v.Deployment(model.DeploymentID(s.id)); d != nil {
				events = append(events, s.event("DeploymentStatusUpdate", Payload{Deployment: render.Deployment(v, d)}))
			}
		case nomad.TopicEvaluation:
			if e := v.Evaluation(model.EvalID(s.id)); e != nil {
				events = append(events, s.event("EvaluationUpdated", Payload{Evaluation: render.Evaluation(e)}))
			}
		default:
			if n := v.Node(model.NodeID(s.id)); n != nil {
				events = append(events, nodeEvent(n))
			}
		}
	}
	events = append(events, render.Each(render.Allocs(v, allocs, f.options.Now()), allocEvent)...)
	return slices.DeleteFunc(events, func(e *Event) bool { return !f.options.Interest.wants(e) })
}

func (s subject) event(kind string, payload Payload) *Event {
	return &Event{Topic: s.topic, Type: kind, Key: s.id, Namespace: s.job.Namespace, FilterKeys: []string{s.job.ID}, Payload: payload}
}

func (f *Feed) jobEvent(v *store.View, key model.JobKey) *Event {
	event := &Event{Topic: nomad.TopicJob, Type: "JobDeregistered", Key: key.ID, Namespace: key.Namespace}
	current := v.Job(key)
	if current == nil {
		event.Payload = Payload{Job: &nomad.Job{ID: &key.ID, Namespace: &key.Namespace}, Deleted: true}
		return event
	}
	if !current.Stopped {
		event.Type = "JobRegistered"
	}
	job := render.GatherJob(v, current, f.options.Now())
	event.convert = func(p *Payload) (err error) {
		p.Job, err = job.Full(f.options.Passwords)
		return err
	}
	return event
}

func allocEvent(a render.Alloc) *Event {
	event := subject{nomad.TopicAllocation, a.Job, string(a.ID)}.event("AllocationUpdated", Payload{})
	event.FilterKeys = append(event.FilterKeys, string(a.Deployment))
	event.convert = func(p *Payload) error {
		p.Allocation = a.Detail()
		return nil
	}
	return event
}

func nodeEvent(n *model.NodeState) *Event {
	kind := "NodeRegistration"
	switch {
	case n.Control.Forgotten:
		kind = "NodeDeregistration"
	case n.Control.Drain != nil:
		kind = "NodeDrain"
	}
	return &Event{Topic: nomad.TopicNode, Type: kind, Key: string(n.ID), Payload: Payload{Node: render.Node(n)}}
}

// serviceEvents compares a job's entries in the catalog with those that the subscriber knows of.
func (f *Feed) serviceEvents(v *store.View, job model.JobKey) (events []*Event) {
	tell := func(kind string, r *nomad.ServiceRegistration) {
		event := subject{nomad.TopicService, job, r.ID}.event(kind, Payload{Service: r})
		event.FilterKeys = append(event.FilterKeys, r.ServiceName)
		events = append(events, event)
	}
	known, current := f.catalog[job], map[string]*nomad.ServiceRegistration{}
	for _, r := range render.Each(render.Routable(v.EndpointsOf(v.Allocs(job)...)), render.Registration) {
		current[r.ID] = r
		if known[r.ID] == nil || !sameEntry(*known[r.ID], *r) {
			tell("ServiceRegistration", r)
		}
	}
	for id, r := range known {
		if current[id] == nil {
			tell("ServiceDeregistration", r)
		}
	}
	f.catalog[job] = current
	if len(current) == 0 {
		delete(f.catalog, job)
	}
	return events
}

// sameEntry ignores the index, which moves with every report of the alloc.
func sameEntry(a, b nomad.ServiceRegistration) bool {
	a.ModifyIndex = b.ModifyIndex
	return reflect.DeepEqual(a, b)
}
