package monitor

import (
	"context"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// Tracker prints a line whenever an alloc changes in a way that a person cares about.
type Tracker struct {
	call *verb.Call
	seen map[string]sighting
}

type sighting struct {
	state screen.Styled
	event int64 // the time of the latest event that was considered
	data  dataSighting
}

// NewTracker returns a tracker that has seen nothing.
func NewTracker(c *verb.Call) *Tracker { return &Tracker{call: c, seen: map[string]sighting{}} }

// TrackFrom returns a tracker that has seen allocs as they are now. Taken before a change, it misses none of it.
func TrackFrom(ctx context.Context, c *verb.Call, allocs client.Reader[[]*wire.AllocStub]) (*Tracker, error) {
	before, err := allocs.Get(ctx)
	tracker := NewTracker(c)
	tracker.Changes(before)
	return tracker, err
}

// All reports allocs that are new to the tracker, and the changes of the others.
func (t *Tracker) All(allocs []*wire.AllocStub) { t.observe(allocs, true) }

// Changes reports only the changes of allocs that the tracker has seen before.
func (t *Tracker) Changes(allocs []*wire.AllocStub) { t.observe(allocs, false) }

func (t *Tracker) observe(allocs []*wire.AllocStub, reportNew bool) {
	view.SortAllocs(allocs)
	for _, a := range allocs {
		before, known := t.seen[a.ID]
		now := sighting{state: stateOf(a), event: before.event}
		for _, task := range screen.Keys(a.TaskStates) {
			for _, event := range a.TaskStates[task].Events {
				now.event = max(now.event, event.Time)
				if (known || reportNew) && event.Time > before.event && notable(a, event) {
					sayOf(t.call, a, screen.Plain.Paint("task "+task), view.EventText(event))
				}
			}
		}
		now.data = t.observeData(a, allocs, before.data, known || reportNew)
		if (known || reportNew) && now.state != before.state {
			sayOf(t.call, a, now.state, string(a.Cause))
		}
		t.seen[a.ID] = now
	}
}

func stateOf(a *wire.AllocStub) screen.Styled {
	switch status := a.DeploymentStatus; {
	case client.Stopping(a):
		return screen.Yellow.Paint("stopping")
	case client.Live(a) && status != nil && status.Healthy != nil:
		return view.Health(status)
	default:
		return screen.State(a.ClientStatus)
	}
}

// notable leaves out the events that every task has, and that the alloc's state already tells.
func notable(a *wire.AllocStub, event *nomad.TaskEvent) bool {
	if event.Type == nomad.TaskTerminated { // how a task exits when it is told to is no news
		return a.DesiredStatus == nomad.AllocDesiredStatusRun || a.ClientStatus == nomad.AllocClientStatusFailed
	}
	routine := []string{nomad.TaskReceived, nomad.TaskSetup, nomad.TaskStarted, nomad.TaskKilling, nomad.TaskKilled}
	return !slices.Contains(routine, event.Type)
}

// during shows something to observe as it changes while wait runs, and once more after it.
func during[T any](ctx context.Context, read client.Reader[T], observe func(T), wait func() error) error {
	watching, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		// This is commentary. If the agent fails, wait or the last read says so.
		_, _ = rested(watching, read).Until(watching, func(now T) bool { observe(now); return false })
	}()
	err := wait()
	stop()
	<-done
	if err != nil {
		return err
	}
	last, err := read.Get(ctx)
	if err == nil {
		observe(last)
	}
	return err
}

// rested returns a read that pauses in proportion to the size of its last answer. Each alloc of a drain or rollout
// changes a list that holds them all, so reading it at every change would cost more than the work itself.
func rested[T any](ctx context.Context, read client.Reader[T]) client.Reader[T] {
	const restFactor, longestRest = 8, time.Second
	var rest time.Duration
	return func(q *nomad.QueryOptions) (T, *nomad.QueryMeta, error) {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
		}
		began := time.Now()
		body, meta, err := read(q)
		if err == nil { // RequestTime ends with the headers, so it is the time that the query was blocked
			rest = min(restFactor*(time.Since(began)-meta.RequestTime), longestRest)
		}
		return body, meta, err
	}
}

func say(c *verb.Call, format string, args ...any) {
	c.Out.Printf("%s  "+format+"\n", append([]any{screen.Faint.Paint(time.Now().Format(time.TimeOnly))}, args...)...)
}

func sayOf(c *verb.Call, a *wire.AllocStub, what screen.Styled, detail string) {
	say(c, "%s %s on %s: %s%s", c.ID(a.ID), a.Name, a.NodeName, what, screen.If(detail != "", ": "+detail))
}
