package alloc

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/redact"
	"caravan/model"
)

// The types of task event.
const (
	EventReceived        model.EventType = "Received"
	EventTaskSetup       model.EventType = "Task Setup"
	EventSetupFailure    model.EventType = "Setup Failure"
	EventDownloading     model.EventType = "Downloading Artifacts"
	EventDownloadFailed  model.EventType = "Failed Artifact Download"
	EventTemplate        model.EventType = "Template"
	EventVault           model.EventType = "Vault"
	EventDriver          model.EventType = "Driver"
	EventDriverFailure   model.EventType = "Driver Failure"
	EventStarted         model.EventType = "Started"
	EventTerminated      model.EventType = "Terminated"
	EventRestarting      model.EventType = model.EventRestarting
	EventNotRestarting   model.EventType = model.EventNotRestarting
	EventRestartSignaled model.EventType = "Restart Signaled"
	EventSignaling       model.EventType = "Signaling"
	EventHookMessage     model.EventType = "Task hook message"
	EventHookFailed      model.EventType = "Task hook failed"
	EventSiblingFailed   model.EventType = "Sibling Task Failed"
	EventLeaderDead      model.EventType = "Leader Task Dead"
	EventMainDead        model.EventType = "Main Tasks Dead"
	EventShutdownDelay   model.EventType = "Waiting for shutdown delay"
	EventKilling         model.EventType = "Killing"
	EventKilled          model.EventType = "Killed"
	EventUnhealthy       model.EventType = model.EventUnhealthy
)

// Every node holds every event, so both their number and their length are bounded.
const (
	maxEvents     = 10
	maxEventBytes = 1024
)

func newTaskState(name string, now time.Time) model.TaskState {
	return model.TaskState{Name: name, Phase: model.TaskPending, Events: []model.TaskEvent{
		{Type: EventReceived, Time: now, Message: "Task received by the node"},
		{Type: EventTaskSetup, Time: now, Message: "Building the task's folder"},
	}}
}

// addEvent adds an event that is only a message.
func (s *state) addEvent(t *task, kind model.EventType, format string, args ...any) {
	s.record(t, model.TaskEvent{Type: kind, Message: fmt.Sprintf(format, args...)})
}

// record adds an event, unless it repeats the last one. Published events are shared, so they are never changed.
func (s *state) record(t *task, event model.TaskEvent) {
	event.Message = shorten(redact.Text(event.Message), maxEventBytes) // every token reads events, and an error may quote a URL
	events := t.state.Events
	if n := len(events); n > 0 && events[n-1].Type == event.Type && events[n-1].Message == event.Message {
		return
	}
	if event.Time.IsZero() {
		event.Time = s.now
	}
	t.state.Events = slices.Concat(events[max(0, len(events)-maxEvents+1):], []model.TaskEvent{event})
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

func describeExit(exit model.Exit) string {
	switch {
	case exit.Unknown:
		return "The exit status is unknown, since nothing was there to collect it"
	case exit.OOMKilled:
		return fmt.Sprintf("Exit Code: %d, killed for lack of memory", exit.Code)
	case exit.Signal != 0:
		return fmt.Sprintf("Exit Code: %d, Signal: %d", exit.Code, exit.Signal)
	default:
		return fmt.Sprintf("Exit Code: %d", exit.Code)
	}
}

// parseSignal reads a name such as SIGHUP or hup.
func parseSignal(name string) (syscall.Signal, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if signal == 0 {
		return 0, model.Invalid.Errorf("%q is not a signal; use a name such as SIGHUP", name)
	}
	return signal, nil
}
