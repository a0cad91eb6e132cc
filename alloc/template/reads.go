package template

import "reflect"

// reads is what one template has read from the cluster and from files, and its subscriptions to that.
type reads struct {
	source  Source
	touched func()
	topics  map[Topic]*reading
	// answers is all that the present rendering has read, in order.
	answers []any
}

type reading struct {
	stop func()
	used bool // by the present rendering
	// checks each look at the source again, and report whether it now answers differently.
	checks []func() bool
}

func newReads(source Source, touched func()) *reads {
	return &reads{source: source, touched: touched, topics: map[Topic]*reading{}}
}

// read returns what look finds in the cluster.
func read[T any](r *reads, topic Topic, look func(Source) T) T {
	return follow(r, topic, func() func() { return r.source.Watch(topic, r.touched) }, func() T { return look(r.source) })
}

// follow returns what look finds. It subscribes first, so that no change falls between the two.
func follow[T any](r *reads, topic Topic, subscribe func() (stop func()), look func() T) T {
	entry := r.topics[topic]
	if entry == nil {
		entry = &reading{stop: subscribe()}
		r.topics[topic] = entry
	}
	seen := look()
	r.answers = append(r.answers, seen)
	entry.used = true
	entry.checks = append(entry.checks, func() bool {
		before := seen
		seen = look()
		return !reflect.DeepEqual(before, seen)
	})
	return seen
}

// refresh reports whether any answer has changed since it was last looked at. Without it, news that changes
// nothing would restart each task whose template holds a timestamp or a random value.
func (r *reads) refresh() (changed bool) {
	for _, entry := range r.topics {
		for _, check := range entry.checks {
			changed = check() || changed
		}
	}
	return changed
}

func (r *reads) any() bool { return len(r.topics) > 0 }

// begin starts a rendering.
func (r *reads) begin() {
	r.answers = nil
	for _, entry := range r.topics {
		entry.used, entry.checks = false, nil
	}
}

// end drops the subscriptions that the rendering did not need.
func (r *reads) end() {
	for topic, entry := range r.topics {
		if !entry.used {
			entry.stop()
			delete(r.topics, topic)
		}
	}
}

func (r *reads) close() {
	r.begin()
	r.end()
}
