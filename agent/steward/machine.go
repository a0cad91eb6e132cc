package steward

import (
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"caravan/cluster"
	"caravan/gc"
	"caravan/model"
	"caravan/store"
)

// machine is what a steward remembers between events. All of it may be lost: a restart begins with a new term.
type machine struct {
	node      model.NodeID
	retention gc.Retention
	random    *rand.ChaCha8 // the only source of IDs and seeds

	terms        map[model.JobKey]heldTerm // by family
	agenda       agenda
	waits        waits
	yielding     map[model.JobKey]time.Duration // since which uptime each job has left room to others
	dependencies dependencies
	queues       map[model.JobKey]*launchQueue // by family
	throttle     throttle
	collector    collector
	receipts     receiptAges
}

func newMachine(node model.NodeID, retention gc.Retention, seed [32]byte) *machine {
	return &machine{
		node: node, retention: retention, random: rand.NewChaCha8(seed),
		terms: map[model.JobKey]heldTerm{}, agenda: newAgenda(), waits: newWaits(),
		yielding: map[model.JobKey]time.Duration{}, throttle: throttle{}, collector: newCollector(),
		dependencies: dependencies{}, queues: map[model.JobKey]*launchQueue{},
	}
}

// An event is something that the machine is told. The loop brings news, a Request, jobDue and sweepDue. The others
// follow from those, by output.then.
type event interface{ happen(*transition) }

// input is the world at the moment of an event.
type input struct {
	// now is by the wall clock, which may be wrong or be set. Waits are measured in uptime.
	now    time.Time
	uptime time.Duration
	// waived is set if the operator has lifted the need for a majority.
	waived bool
	// standing and view agree with each other, and are only read. They are nil for jobRead.
	standing *cluster.Standing
	view     *store.View
}

// transition is the machine in the middle of one event.
type transition struct {
	*machine
	input
	output
}

// step takes in one event. Its output must be dealt with before the next.
func (m *machine) step(in input, e event) output {
	t := transition{machine: m, input: in}
	e.happen(&t)
	if t.err != nil {
		return output{err: t.err}
	}
	return t.output
}

// forget drops all that is remembered about a job that is gone, or has another steward now.
func (t *transition) forget(key model.JobKey) {
	if !t.holds(key) {
		delete(t.terms, key.Family())
	}
	t.agenda.cancel(key)
	t.waits.forget(key)
	t.dependencies.forget(key)
	t.leaveQueue(key)
	delete(t.yielding, key)
	delete(t.throttle, key)
	t.collector.forget(key)
	t.forgotten = append(t.forgotten, key)
}

func newID[ID ~string](m *machine) ID {
	return ID(uuid.Must(uuid.NewRandomFromReader(m.random)).String()) // the stream never fails
}
