package render

import (
	"strconv"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/model"
)

func (a Alloc) taskStates() map[string]*nomad.TaskState {
	if a.Report == nil {
		return nil
	}
	states := make(map[string]*nomad.TaskState, len(a.Report.Tasks))
	for i := range a.Report.Tasks {
		t := &a.Report.Tasks[i]
		states[t.Name] = &nomad.TaskState{
			State: string(t.Phase), Failed: t.Failed, Restarts: uint64(t.Restarts),
			LastRestart: t.LastRestart, StartedAt: t.Started, FinishedAt: t.Finished, Events: Each(t.Events, taskEvent),
		}
	}
	return states
}

func taskEvent(e model.TaskEvent) *nomad.TaskEvent {
	event := &nomad.TaskEvent{
		Type: string(e.Type), Time: nanos(e.Time), DisplayMessage: e.Message, FailsTask: e.FailsTask,
		Details: map[string]string{},
	}
	if e.FailsTask {
		event.Details["fails_task"] = "true"
	}
	if e.Unrecoverable {
		event.Details[wire.Unrecoverable] = "true"
	}
	if e.Exit != nil {
		event.ExitCode, event.Signal = ExitCode(*e.Exit), e.Exit.Signal
		event.Details["exit_code"] = strconv.Itoa(event.ExitCode)
		event.Details["signal"] = strconv.Itoa(event.Signal)
		event.Details["oom_killed"] = strconv.FormatBool(e.Exit.OOMKilled)
	}
	return event
}

// ExitCode returns an exit as one number, as a shell would. It is 0 only for a known success.
func ExitCode(exit model.Exit) int {
	switch {
	case exit.Code != 0 || exit.Success():
		return exit.Code
	case exit.Signal != 0:
		return 128 + exit.Signal
	default:
		return -1
	}
}

// leanTaskState is how task states are sent. Nomad's events have seventeen more fields, which it has deprecated,
// and which would be half the bytes of a list of allocs.
type (
	leanTaskState struct {
		State                              string
		Failed                             bool
		Restarts                           uint64
		LastRestart, StartedAt, FinishedAt *time.Time // null for never
		Events                             []leanEvent
	}
	leanEvent struct {
		Type             string
		Time             int64
		DisplayMessage   string
		Details          map[string]string
		FailsTask        bool
		ExitCode, Signal int
	}
)

func lean(states map[string]*nomad.TaskState) map[string]leanTaskState {
	if states == nil {
		return nil
	}
	leaner := make(map[string]leanTaskState, len(states))
	for name, s := range states {
		leaner[name] = leanTaskState{
			State: s.State, Failed: s.Failed, Restarts: s.Restarts,
			LastRestart: orNull(&s.LastRestart), StartedAt: orNull(&s.StartedAt), FinishedAt: orNull(&s.FinishedAt),
			Events: Each(s.Events, func(e *nomad.TaskEvent) leanEvent {
				return leanEvent{e.Type, e.Time, e.DisplayMessage, e.Details, e.FailsTask, e.ExitCode, e.Signal}
			}),
		}
	}
	return leaner
}

func orNull(t *time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return t
}
