// Package events tells subscribers what changes, in the shape of Nomad's event stream.
//
// No log of events is kept, but for the latest deletions. A feed only notes which things may have changed, and describes them as they are when its
// subscriber is ready. So a write costs a subscriber a few map entries, a slow one gets fewer events rather than a
// longer queue, and a node that has never had a subscriber pays nothing.
//
// Some things have no record of their own, or fields that are derived from other records: a job's status, its blocked
// evaluation, a node pool, the routable instances of a service. For those a feed remembers what its subscriber
// knows, and tells of the difference.
package events

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/render"
	"caravan/catalog"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// options says what a subscriber wants.
type options struct {
	Interest Interest
	// Since, unless it is zero, has the feed begin with all that has changed from that index on.
	Since model.Index
	Now   func() time.Time
}

// subject is a thing that may have changed. Its job is that of which it is a part, or holds only a namespace, or is
// zero. A job, and a job's blocked evaluation, have no ID beside that.
type subject struct {
	topic nomad.Topic
	job   model.JobKey
	id    string
}

// Feed is one subscription. Next is for one goroutine.
type Feed struct {
	options options
	store   *store.Store
	stop    func()
	ready   bell.Bell

	// missedDeletions goes ahead of the first batch.
	missedDeletions []*Event

	// What the subscriber knows.
	jobs     map[model.JobKey]render.JobVersion
	blocked  map[model.JobKey]*model.Evaluation
	pools    map[string]*nomad.NodePool
	tokens   map[model.TokenID]*model.Token
	services catalog.Follower

	mu      sync.Mutex
	changed []subject
	noted   map[subject]bool
}

func newFeed(s *store.Store, options options) *Feed {
	f := &Feed{
		options: options, store: s, ready: bell.New(), noted: map[subject]bool{},
		jobs: map[model.JobKey]render.JobVersion{}, blocked: map[model.JobKey]*model.Evaluation{},
		tokens: map[model.TokenID]*model.Token{},
	}
	f.stop = s.Watch(f.watch, store.Topic{})
	return f
}

// Close ends the subscription.
func (f *Feed) Close() { f.stop() }

// watch notes all that a change may show in.
func (f *Feed) watch(v *store.View, change store.Change) {
	if change.Job != (model.JobKey{}) {
		f.note(subject{topic: nomad.TopicJob, job: change.Job})
	}
	for _, name := range change.Services {
		f.note(serviceSubject(change.Job.Namespace, name))
	}
	// This includes the catalog's changes, which name each live alloc of a node that has gone silent or come back.
	if change.Alloc != "" {
		f.note(subject{nomad.TopicAllocation, change.Job, string(change.Alloc)})
	}
	switch change.Kind {
	case store.KindJob, store.KindLedger:
		f.note(subject{topic: nomad.TopicEvaluation, job: change.Job})
	case store.KindNode, store.KindControl, store.KindHealth, store.KindLiveness:
		f.note(subject{topic: nomad.TopicNode, id: string(change.Node)})
	default:
	}
	f.notePools(v, change)
	switch value := cmp.Or(change.New, change.Old).(type) {
	case *model.Placement:
		if value.Previous != "" && change.Old == nil { // that alloc now has a NextAllocation
			f.note(subject{nomad.TopicAllocation, change.Job, string(value.Previous)})
		}
	case *model.Deployment:
		f.note(subject{nomad.TopicDeployment, change.Job, string(value.ID)})
	case *model.Evaluation:
		f.note(subject{nomad.TopicEvaluation, change.Job, string(value.ID)})
	case *model.Token:
		f.note(subject{topic: topicToken, id: string(value.ID)})
	}
}

// notePools notes the pools if a change may have made or ended one. Listing them means looking at every job, which
// would be too dear for each dispatch in a cluster that has only the built-in pools.
func (f *Feed) notePools(v *store.View, change store.Change) {
	if !f.options.Interest.has(nomad.TopicNodePool) {
		return
	}
	namesOne := func(job *model.Job) bool {
		return job != nil && job.NodePool != nomad.NodePoolDefault && job.NodePool != nomad.NodePoolAll
	}
	deleted, _ := change.Old.(*model.Job)
	switch change.Kind {
	case store.KindNode, store.KindControl, store.KindLiveness:
		f.note(subject{topic: nomad.TopicNodePool})
	case store.KindJob, store.KindVersion:
		if namesOne(deleted) || slices.ContainsFunc(v.Versions(change.Job), namesOne) {
			f.note(subject{topic: nomad.TopicNodePool})
		}
	default:
	}
}

func serviceSubject(namespace, name string) subject {
	return subject{nomad.TopicService, model.JobKey{Namespace: namespace}, name}
}

// note is called in the middle of the store's writes, so it does next to nothing.
func (f *Feed) note(s subject) {
	if !f.options.Interest.covers(s.topic, s.job.Namespace) {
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

// Next waits for events, and returns all that there are.
func (f *Feed) Next(ctx context.Context) (Batch, error) {
	for {
		select {
		case <-f.ready:
		case <-ctx.Done():
			return Batch{}, ctx.Err()
		}
		batch := store.Get(f.store, f.batch)
		if len(batch.Events) > 0 {
			return batch, nil
		}
	}
}

func (f *Feed) batch(v *store.View) Batch {
	events := slices.Concat(f.missedDeletions, f.describe(v, f.take()))
	f.missedDeletions = nil
	return Batch{v.Index(store.Topic{}), events, f.options.Interest.caller}
}
