package chaos

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/model"
)

// The services that hold no data. All but Rolling are submitted once and never changed.
const (
	// Replicated has Replicas allocs, whose copies may overlap.
	Replicated = "web"
	// Singleton has one alloc, which only a majority may replace.
	Singleton = "db"
	// Pinned has one alloc, and says replace = false.
	Pinned = "ledger"
	// Rolling has Replicas allocs, each of which holds the same static port. It is rolled out again and again.
	Rolling = "edge"
)

const (
	// Replicas is the count of Replicated and Rolling.
	Replicas = 3
	// Room is how many tasks fit on a node. It is few enough that nodes fill up in a partition.
	Room = 6

	// detection bounds how long after a fault its nodes may still be given work.
	detection = 6 * time.Second
	// spreading bounds how long news takes to reach every node while nothing is wrong.
	spreading = 3 * time.Second
)

// Steady returns the count of each service that is never changed.
func Steady() map[string]int { return map[string]int{Replicated: Replicas, Singleton: 1, Pinned: 1} }

// Violation is an event that breaks a guarantee.
type Violation struct {
	Event   Event
	Problem string
}

// Error implements error.
func (v *Violation) Error() string { return fmt.Sprintf("%s:\n  %s", v.Problem, v.Event) }

// Audit returns the first violation of each rule that a history breaks.
func Audit(history []Event) (found []*Violation) {
	for _, rule := range []func([]Event) *Violation{auditOverlaps, auditRounds, auditRepeats, auditTicks, auditRecords, auditWriters} {
		if violation := rule(history); violation != nil {
			found = append(found, violation)
		}
	}
	return found
}

// Tasks is the start of each task that is running.
type Tasks []Event

// Running returns the tasks that run at the end of a history.
func Running(history []Event) (tasks Tasks) {
	for _, e := range history {
		tasks = tasks.after(e)
	}
	return tasks
}

func (tasks Tasks) after(e Event) Tasks {
	switch e.Kind {
	case Start:
		return append(tasks, e)
	case Stop, Done:
		return slices.DeleteFunc(tasks, func(t Event) bool { return t.Alloc == e.Alloc })
	case Off:
		return slices.DeleteFunc(tasks, func(t Event) bool { return t.Node == e.Node })
	default:
		return tasks
	}
}

// Stillborn reports whether a task's plugin was killed as the task started. The next plugin may then kill the task,
// which leaves no line in the journal.
func Stillborn(history []Event, start Event) bool {
	return slices.ContainsFunc(history, func(e Event) bool {
		return e.Kind == PluginKill && e.Node == start.Node && e.At.Sub(start.At).Abs() < time.Second
	})
}

func count(events []Event, match func(Event) bool) (n int) {
	for _, e := range events {
		if match(e) {
			n++
		}
	}
	return n
}

// auditOverlaps checks what may never run at the same time, whatever the faults.
func auditOverlaps(history []Event) *Violation {
	var tasks Tasks
	for _, e := range history {
		switch {
		case e.Kind != Start:
		case slices.ContainsFunc(tasks, func(t Event) bool { return t.Alloc == e.Alloc }):
			return &Violation{e, "a task started while it was running already"}
		case count(tasks, func(t Event) bool { return t.Node == e.Node }) >= Room:
			return &Violation{e, "a node was overcommitted"}
		case e.Job == Rolling && slices.ContainsFunc(tasks, func(t Event) bool { return t.Job == Rolling && t.Node == e.Node }):
			return &Violation{e, "a port was handed on before its owner had exited"}
		case e.Job == Pinned && slices.ContainsFunc(tasks, func(t Event) bool { return t.Job == Pinned }):
			return &Violation{e, "a group that says replace = false has two copies"}
		}
		tasks = tasks.after(e)
	}
	return nil
}

// auditRounds holds what happened to the unchanging services between two calms against the faults in that time.
func auditRounds(history []Event) *Violation {
	isCalm := func(e Event) bool { return e.Kind == Calm }
	for begin := slices.IndexFunc(history, isCalm) + 1; 0 < begin && begin < len(history); {
		round := history[begin:]
		if length := slices.IndexFunc(round, isCalm) + 1; length > 0 {
			round = round[:length]
		}
		if violation := auditRound(Running(history[:begin]), round); violation != nil {
			return violation
		}
		begin += len(round)
	}
	return nil
}

func auditRound(tasks Tasks, round []Event) *Violation {
	kinds := map[Kind]int{}
	for _, e := range round {
		kinds[e.Kind]++
	}
	faults, powerCuts, singletons := kinds[Fault]+kinds[Drain], kinds[Off], 0
	for _, e := range round {
		tasks = tasks.after(e)
		if e.Kind == Start && e.Job == Singleton {
			singletons++
		}
		switch {
		case faults == 0 && Steady()[e.Job] > 0:
			return &Violation{e, "a service moved although no node was away for long"}
		case singletons > faults+powerCuts: // a reboot may also start it again in place
			return &Violation{e, "a singleton was replaced more than once for one fault"}
		case e.Kind != Stop || powerCuts > 0: // the copy that was to survive may be the one that lost its power
		case kinds[Drain] > 0 && e.Job != Replicated: // what may not overlap has to stop before it can move
		case count(tasks, func(t Event) bool { return t.Job == e.Job }) < Steady()[e.Job]:
			return &Violation{e, "a service dipped below its count"}
		}
	}
	return nil
}

// auditRepeats checks that batch work starts again only if it was under way when nodes went or came.
func auditRepeats(history []Event) *Violation {
	type run struct{ started, done time.Time }
	latest := map[string]run{}
	upheavals := slices.DeleteFunc(slices.Clone(history), func(e Event) bool {
		return e.Kind != Fault && e.Kind != Mend && e.Kind != PluginKill
	})
	for _, e := range history {
		earlier, repeat := latest[e.Slot]
		switch {
		case e.Slot == "" || e.Slot == "-" || Stateful()[e.Job] > 0:
		case e.Kind == Done && earlier.done.IsZero():
			latest[e.Slot] = run{earlier.started, e.At}
		case e.Kind == Start:
			until := e.At
			if !earlier.done.IsZero() {
				until = earlier.done
			}
			if repeat && !slices.ContainsFunc(upheavals, func(u Event) bool {
				return u.At.After(earlier.started.Add(-detection)) && u.At.Before(until.Add(spreading))
			}) {
				return &Violation{e, "batch work started again, although no fault had touched its last run"}
			}
			latest[e.Slot] = run{started: e.At}
		}
	}
	return nil
}

// auditTicks checks that a minority fires no periodic tick that falls due after it was cut off.
func auditTicks(history []Event) *Violation {
	outvoted := map[string]time.Time{}
	for _, e := range history {
		_, digits, _ := strings.Cut(e.Job, model.PeriodicMarker)
		tick, notTick := strconv.ParseInt(digits, 10, 64)
		switch since, cutOff := outvoted[e.Node]; {
		case e.Kind == Outvoted:
			outvoted[e.Node] = e.At
		case e.Kind == Mend:
			clear(outvoted)
		case e.Kind == Start && notTick == nil && cutOff && time.Unix(tick, 0).After(since):
			return &Violation{e, "a minority fired a periodic tick"}
		}
	}
	return nil
}
