// Package events tells subscribers what changes, in the shape of Nomad's event stream.
//
// No log of events is kept. A feed only notes which things have changed, and describes them as they are when its
// subscriber is ready. So a write costs a subscriber one map entry, a slow one gets fewer events rather than a
// longer queue, and without subscribers there is no cost at all.
package events

import (
	"context"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/render"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// Options says what a subscriber wants, and may see.
type Options struct {
	Interest Interest
	// Since, unless it is zero, has the feed begin with all that has changed from that index on and still exists.
	Since     model.Index
	Covers    func(namespace string) bool
	Passwords bool
	Now       func() time.Time
}

// Batch is one frame of the stream.
type Batch struct {
	Index  model.Index
	Events []*Event
}

// subject is a thing that has changed. For the topics Job and Service, the job alone names it.
type subject struct {
	topic nomad.Topic
	job   model.JobKey
	id    string
}

// Feed is one subscription. Next is for one goroutine.
type Feed struct {
	options Options
	store   *store.Store
	stop    func()
	ready   bell.Bell
	// catalog is what the subscriber takes to be registered, by job and ID.
	catalog map[model.JobKey]map[string]*nomad.ServiceRegistration

	mu      sync.Mutex
	changed []subject
	noted   map[subject]bool
}

// Subscribe returns a feed of the changes from now on. The caller must close it.
func Subscribe(s *store.Store, options Options) *Feed {
	f := &Feed{
		options: options, store: s, ready: bell.New(),
		catalog: map[model.JobKey]map[string]*nomad.ServiceRegistration{}, noted: map[subject]bool{},
	}
	f.stop = s.Watch(f.watch, store.Topic{})
	s.Read(func(v *store.View) {
		if options.Interest.has(nomad.TopicService) {
			f.learnCatalog(v)
		}
		if options.Since > 0 {
			f.noteChangedSince(v)
		}
	})
	return f
}

// Close ends the subscription.
func (f *Feed) Close() { f.stop() }

func (f *Feed) watch(v *store.View, change store.Change) {
	f.note(subjectOf(change))
	// A node's liveness changes the status of its allocs, though none of their records.
	if change.Kind == store.KindLiveness && f.options.Interest.has(nomad.TopicAllocation) {
		for _, a := range v.AllocsOn(change.Node) {
			if !a.Ended() {
				f.note(subject{nomad.TopicAllocation, a.Job, string(a.ID)})
			}
		}
	}
}

func subjectOf(change store.Change) subject {
	switch value := change.New.(type) {
	case *model.Deployment:
		return subject{nomad.TopicDeployment, change.Job, string(value.ID)}
	case *model.Evaluation:
		return subject{nomad.TopicEvaluation, change.Job, string(value.ID)}
	}
	switch change.Kind {
	case store.KindJob:
		return subject{topic: nomad.TopicJob, job: change.Job}
	case store.KindCatalog:
		return subject{topic: nomad.TopicService, job: change.Job}
	case store.KindPlacement, store.KindReport:
		return subject{nomad.TopicAllocation, change.Job, string(change.Alloc)}
	case store.KindNode, store.KindControl, store.KindHealth, store.KindLiveness:
		return subject{topic: nomad.TopicNode, id: string(change.Node)}
	default:
		return subject{}
	}
}

// note is called in the middle of the store's writes, so it does next to nothing.
func (f *Feed) note(s subject) {
	if !f.options.Interest.has(s.topic) || s.topic != nomad.TopicNode && !f.options.Covers(s.job.Namespace) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.noted[s] {
		f.noted[s], f.changed = true, append(f.changed, s)
	}
	f.ready.Ring()
}

func (f *Feed) take() []subject {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed := f.changed
	f.changed, f.noted = nil, map[subject]bool{}
	return changed
}

// learnCatalog takes the subscriber to know of every entry but those that it is about to be told of.
func (f *Feed) learnCatalog(v *store.View) {
	for _, e := range render.Routable(v.AllEndpoints()) {
		if since := f.options.Since; since > 0 && e.Alloc.Modified() >= since {
			f.note(subject{topic: nomad.TopicService, job: e.Alloc.Job})
			continue
		}
		if f.catalog[e.Alloc.Job] == nil {
			f.catalog[e.Alloc.Job] = map[string]*nomad.ServiceRegistration{}
		}
		f.catalog[e.Alloc.Job][e.ID] = render.Registration(e)
	}
}

func (f *Feed) noteChangedSince(v *store.View) {
	noteIf := func(index model.Index, s subject) {
		if index >= f.options.Since {
			f.note(s)
		}
	}
	for _, n := range render.Nodes(v) {
		noteIf(render.NodeIndex(n), subject{topic: nomad.TopicNode, id: string(n.ID)})
	}
	for _, job := range v.Jobs() {
		noteIf(job.ModifyIndex, subject{topic: nomad.TopicJob, job: job.Key})
	}
	for _, e := range v.AllEvaluations() {
		noteIf(e.ModifyIndex, subject{nomad.TopicEvaluation, e.Job, string(e.ID)})
	}
	for _, d := range v.AllDeployments() {
		noteIf(d.ModifyIndex, subject{nomad.TopicDeployment, d.Job, string(d.ID)})
	}
	for _, a := range v.AllAllocs() {
		noteIf(a.Modified(), subject{nomad.TopicAllocation, a.Job, string(a.ID)})
	}
}

// Next waits for events, and returns all that there are.
func (f *Feed) Next(ctx context.Context) (Batch, error) {
	for {
		select {
		case <-f.ready:
		case <-ctx.Done():
			return Batch{}, ctx.Err()
		}
		var batch Batch
		f.store.Read(func(v *store.View) { batch = Batch{v.Index(store.Topic{}), f.describe(v, f.take())} })
		for _, event := range batch.Events {
			if err := event.fill(batch.Index); err != nil {
				return Batch{}, err
			}
		}
		if len(batch.Events) > 0 {
			return batch, nil
		}
	}
}
