package events

import (
	"context"
	"slices"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/model"
	"caravan/store"
)

// maxDeletions is how many deletions are remembered. Nomad by default remembers 100 events of all kinds.
const maxDeletions = 256

// Broker hands out feeds, and remembers the latest deletions for them.
//
// A subscriber that resumes from an index is told of what has changed by a look at the present state. But say that a
// proxy's connection breaks, an instance stops, and the proxy reconnects. Nothing in the state recalls that instance,
// and the proxy would route to it for ever. So the broker follows the deletions with a feed of its own, from the time
// that it first has a subscriber.
type Broker struct {
	store *store.Store
	now   func() time.Time

	start   sync.Once
	started chan struct{}

	mu        sync.Mutex // taken while the store is held
	own       *Feed
	deletions []deletion // the oldest first
}

type deletion struct {
	index model.Index
	event *Event
}

// NewBroker returns a broker, which needs [Broker.Run].
func NewBroker(s *store.Store, now func() time.Time) *Broker {
	return &Broker{store: s, now: now, started: make(chan struct{})}
}

// Subscribe returns a feed of the changes from an index on or, if that is zero, from now on. The caller must close it.
func (b *Broker) Subscribe(interest Interest, since model.Index) *Feed {
	b.start.Do(func() {
		topics := []string{string(nomad.TopicJob), string(nomad.TopicService), string(nomad.TopicNodePool), string(topicToken)}
		all, _ := ParseInterest(topics, access.Caller{Role: model.Admin}, access.AllNamespaces)
		b.own = newFeed(b.store, options{Interest: all, Now: b.now})
		b.store.Read(b.own.begin)
		close(b.started)
	})
	f := newFeed(b.store, options{Interest: interest, Since: since, Now: b.now})
	b.store.Read(func(v *store.View) {
		for _, d := range b.catchUp(v) {
			if e := d.event; f.missed(d.index) && interest.covers(e.Topic, e.Namespace) && interest.wants(e) {
				f.missedDeletions = append(f.missedDeletions, e)
				f.ready.Ring()
			}
		}
		f.begin(v)
	})
	return f
}

// Run notes deletions until the context ends.
func (b *Broker) Run(ctx context.Context) error {
	select {
	case <-b.started:
	case <-ctx.Done():
		return nil
	}
	defer b.own.Close()
	for {
		select {
		case <-b.own.ready:
			b.store.Read(func(v *store.View) { b.catchUp(v) })
		case <-ctx.Done():
			return nil
		}
	}
}

// catchUp returns the deletions up to the present.
func (b *Broker) catchUp(v *store.View) []deletion {
	b.mu.Lock()
	defer b.mu.Unlock()
	batch := b.own.batch(v)
	for _, event := range batch.Events {
		if event.deletion {
			b.deletions = append(b.deletions, deletion{batch.Index, event})
		}
	}
	if excess := len(b.deletions) - maxDeletions; excess > 0 {
		b.deletions = slices.Clone(b.deletions[excess:])
	}
	return b.deletions
}
