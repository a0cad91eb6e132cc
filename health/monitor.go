package health

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"caravan/internal/bell"
	"caravan/internal/times"
	"caravan/model"
)

// samplePeriod, with the delay of the critical conditions, bounds how long a full disk goes unnoticed.
const samplePeriod = 2 * time.Second

// commitMemory is how long the time that commits took counts. An idle node makes no further commit to prove that a
// slow spell of its disk has passed.
const commitMemory = time.Minute

// Monitor watches one node. Its methods may be called from any goroutine, also before Run, and never block.
type Monitor struct {
	sample  Sampler
	changed func(*model.NodeHealth)
	wake    bell.Bell
	health  atomic.Pointer[model.NodeHealth]

	mu         sync.Mutex
	config     Config
	readings   Readings
	lastCommit time.Duration     // how long it took
	committed  time.Time         // when it ended
	events     []model.NodeEvent // not yet in the node's health
}

// NewMonitor returns a monitor of a node that is taken to be calm. Run calls changed, one call at a time,
// whenever the node's health differs from the last.
func NewMonitor(node model.NodeID, config Config, sample Sampler, changed func(*model.NodeHealth)) *Monitor {
	m := &Monitor{sample: sample, changed: changed, wake: bell.New(), config: config}
	m.health.Store(&model.NodeHealth{Node: node})
	return m
}

// Health returns the node's health as last judged.
func (m *Monitor) Health() *model.NodeHealth { return m.health.Load() }

// Configure replaces the thresholds.
func (m *Monitor) Configure(config Config) { m.update(func() { m.config = config }) }

// Report changes some facts, which are judged at once. The edit must not block.
func (m *Monitor) Report(edit func(*Facts)) { m.update(func() { edit(&m.readings.Facts) }) }

// GCBehind reports GC's backlog and since when it has had one, or the zero time once it has caught up.
func (m *Monitor) GCBehind(since time.Time, backlog int) {
	m.Report(func(f *Facts) { f.GCBehind, f.GCBacklog = since, backlog })
}

// Event adds something that is no condition, such as a drain, to the node's events.
func (m *Monitor) Event(subsystem, message string) {
	m.update(func() {
		m.events = append(m.events, model.NodeEvent{Time: time.Now(), Subsystem: subsystem, Message: message})
	})
}

// Committed reports how a commit of the store went. It is cheap enough to call for every one.
func (m *Monitor) Committed(took time.Duration, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := &m.readings
	wasFailing := r.CommitError != ""
	r.CommitTime, m.lastCommit, m.committed = min(took, m.lastCommit), took, time.Now()
	r.CommitError = ""
	if err != nil {
		r.CommitError = err.Error()
	}
	if wasFailing != (err != nil) || commitLevel(&m.config, r) >= 1 {
		m.wake.Ring()
	}
}

func (m *Monitor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.wake.Ring()
}

// Run watches until the context ends, and then returns nil.
func (m *Monitor) Run(ctx context.Context) error {
	state := State{Health: m.Health()}
	sample, sampled := m.sample(), time.Now()
	timer := time.NewTimer(samplePeriod)
	defer timer.Stop()
	for {
		state = m.judge(state, sample)
		timer.Reset(time.Until(times.Earliest(state.Due, sampled.Add(samplePeriod))))
		select {
		case <-ctx.Done():
			return nil
		case <-m.wake:
		case <-timer.C:
			sample, sampled = m.sample(), time.Now()
		}
	}
}

func (m *Monitor) judge(state State, sample Sample) State {
	m.mu.Lock()
	if time.Since(m.committed) >= commitMemory {
		m.readings.CommitTime, m.lastCommit = 0, 0
	}
	config, readings, events := m.config, m.readings, m.events
	m.events = nil
	m.mu.Unlock()

	readings.Sample = sample
	state.Health = withEvents(state.Health, events)
	state = state.Step(config, readings, time.Now())
	if m.health.Swap(state.Health) != state.Health {
		m.changed(state.Health)
	}
	return state
}
