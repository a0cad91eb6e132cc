package events

import (
	"fmt"
	"io"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
)

// Batch is one frame of the stream.
type Batch struct {
	Index  model.Index
	Events []*Event

	reader access.Caller
}

// Write writes the batch as JSON, one event at a time.
func (b Batch) Write(w io.Writer) error {
	return call.WriteArray(w, fmt.Sprintf(`{"Index":%d,"Events":[`, b.Index), b.Events, func(w io.Writer, e *Event) error {
		payload, err := e.payload(b.reader)
		if err != nil {
			return err
		}
		return call.WriteJSON(w, struct {
			*Event

			Index   model.Index
			Payload Payload
		}{e, b.Index, payload})
	}, "]}")
}

// Event says that one thing has changed, and how it is now.
type Event struct {
	Topic      nomad.Topic
	Type       string
	Key        string
	Namespace  string
	FilterKeys []string

	// payload is called only when the event is sent: it may be too slow to make while the store is held, and too
	// large to keep for a whole batch.
	payload func(reader access.Caller) (Payload, error)
	// deletion is set if the thing is gone.
	deletion bool
}

// The types of event that say that a thing is gone. A job's purge has the same type as its stop.
const (
	serviceGone = "ServiceDeregistration"
	poolGone    = "NodePoolDeleted"
	tokenGone   = "ACLTokenDeleted"
)

// Payload has one of its pointers set.
type Payload struct {
	Job        *nomad.Job                 `json:",omitempty"`
	Deleted    bool                       `json:",omitempty"` // the job has been purged
	Allocation *render.Detail             `json:",omitempty"`
	Deployment *nomad.Deployment          `json:",omitempty"`
	Evaluation *nomad.Evaluation          `json:",omitempty"`
	Node       *nomad.Node                `json:",omitempty"`
	NodePool   *nomad.NodePool            `json:",omitempty"`
	Service    *nomad.ServiceRegistration `json:",omitempty"`
	ACLToken   *nomad.ACLToken            `json:",omitempty"`
}

// event returns an event about the subject.
func (s subject) event(kind string, payload func() Payload) *Event {
	event := &Event{Topic: s.topic, Type: kind, Key: s.id, Namespace: s.job.Namespace}
	event.deletion = kind == serviceGone || kind == poolGone || kind == tokenGone
	event.payload = func(access.Caller) (Payload, error) { return payload(), nil }
	if s.job.ID != "" {
		event.FilterKeys = []string{s.job.ID}
	}
	return event
}
