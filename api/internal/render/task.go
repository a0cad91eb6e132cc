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
	addFieldsOfType(event, e)
	return event
}

// addFieldsOfType fills in what Nomad has for each type of event, which it gives both as a field and as a detail.
func addFieldsOfType(event *nomad.TaskEvent, e model.TaskEvent) {
	details := event.Details
	switch event.Type {
	case nomad.TaskSetup:
		event.Message, details["message"] = e.Message, e.Message
	case nomad.TaskSetupFailure:
		event.SetupError, details["setup_error"] = e.Message, e.Message
	case nomad.TaskArtifactDownloadFailed:
		event.DownloadError, details["download_error"] = e.Message, e.Message
	case nomad.TaskDriverMessage:
		event.DriverMessage, details["driver_message"] = e.Message, e.Message
	case nomad.TaskDriverFailure:
		event.DriverError, details["driver_error"] = e.Message, e.Message
	case nomad.TaskNotRestarting, nomad.TaskRestartSignal:
		event.RestartReason, details["restart_reason"] = e.Message, e.Message
	case nomad.TaskRestarting:
		event.RestartReason, details["restart_reason"] = e.Message, e.Message
		event.StartDelay, details["start_delay"] = int64(e.Delay), strconv.FormatInt(int64(e.Delay), 10)
	case nomad.TaskKilling:
		event.KillTimeout, details["kill_timeout"] = e.Delay, e.Delay.String()
	case nomad.TaskSiblingFailed:
		event.FailedSibling, details["failed_sibling"] = e.Sibling, e.Sibling
	case nomad.TaskSignaling:
		details["signal"] = e.Signal
	}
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

// leanTaskState is how task states are sent. It leaves out an event's empty fields, which would be half the bytes of a
// list of allocs.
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

		Message, SetupError, DownloadError, DriverMessage, DriverError, RestartReason, FailedSibling string `json:",omitempty"`

		StartDelay  int64         `json:",omitempty"`
		KillTimeout time.Duration `json:",omitempty"`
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
				return leanEvent{
					e.Type, e.Time, e.DisplayMessage, e.Details, e.FailsTask, e.ExitCode, e.Signal,
					e.Message, e.SetupError, e.DownloadError, e.DriverMessage, e.DriverError, e.RestartReason, e.FailedSibling,
					e.StartDelay, e.KillTimeout,
				}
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
