package drivertest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"caravan/drivers"
	"caravan/drivers/logs"
	"caravan/model"
)

// Idle is the end of a script that says "ready" and then waits, running its traps at once.
const Idle = "echo ready; while :; do sleep 600 & wait; done"

// Run holds a driver to the contract. It calls open once for each test.
func Run(t *testing.T, open func(*testing.T) Subject) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, *Subject)
	}{
		{"status", status},
		{"exit and output", exitAndOutput},
		{"a run starts once", startsOnce},
		{"bad config", badConfig},
		{"unknown task", unknownTask},
		{"signals", signals},
		{"kill", kill},
		{"destroy", destroy},
		{"cancelled wait", cancelledWait},
		{"rotation", rotation},
		{"logs disabled", logsDisabled},
		{"stats", stats},
		{"out of memory", outOfMemory},
		{"adoption", adoption},
		{"exec", execStreams},
		{"exec with a terminal", execTerminal},
		{"cancelled exec", execCancelled},
	} {
		t.Run(test.name, func(t *testing.T) {
			subject := open(t)
			test.run(t, &subject)
		})
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func status(t *testing.T, s *Subject) {
	var known model.DriverStatus
	for !known.Healthy {
		var err error
		known, err = s.Driver.Status(Context(t), known)
		Equal(t, "error", err, nil)
	}
	Equal(t, "detected", known.Detected, true)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if again, err := s.Driver.Status(ctx, known); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Status returned %+v, %v though nothing changed", again, err)
	}
}

func exitAndOutput(t *testing.T, s *Subject) {
	task := s.Task(t, `echo "$GREETING"; printf oops >&2; exit 7`)
	task.Spec.Env = []string{"GREETING=hello there"}
	Equal(t, "run", task.Start().Number, 1)
	Equal(t, "exit", task.Wait(), model.Exit{Code: 7})
	Equal(t, "stdout", task.Output(logs.Stdout), "hello there\n")
	Equal(t, "stderr", task.Output(logs.Stderr), "oops")
	Equal(t, "exit, asked again", task.Wait(), model.Exit{Code: 7})
}

func startsOnce(t *testing.T, s *Subject) {
	task := s.Task(t, "echo ran")
	first := task.Start()
	Equal(t, "same start", task.Start().Started.Equal(first.Started), true)
	Equal(t, "exit", task.Wait(), model.Exit{})
	Equal(t, "ended", task.Start().Exit != nil, true)
	Equal(t, "output", task.Output(logs.Stdout), "ran\n")

	task.Spec.Run++
	Equal(t, "run", task.Start().Number, 2)
	Equal(t, "exit", task.Wait(), model.Exit{})
	Equal(t, "output", task.Output(logs.Stdout), "ran\nran\n")
}

func badConfig(t *testing.T, s *Subject) {
	task := s.Task(t, "")
	task.Spec.Config = []byte(`{"comand": "true"}`)
	_, err := s.Driver.Start(Context(t), task.Spec, func(string) {})
	failure, ok := errors.AsType[*drivers.StartError](err)
	if !ok || failure.Retry || !strings.Contains(failure.Message, `"command"`) {
		t.Fatalf("got %#v, want a final StartError that names the nearest setting", err)
	}
}

func unknownTask(t *testing.T, s *Subject) {
	ctx, id := Context(t), s.Task(t, "").Spec.ID
	_, err := s.Driver.Inspect(ctx, id)
	Equal(t, "Inspect says unknown", errors.Is(err, drivers.ErrUnknownTask), true)
	_, err = s.Driver.Wait(ctx, id)
	Equal(t, "Wait says unknown", errors.Is(err, drivers.ErrUnknownTask), true)
	Equal(t, "Signal says unknown", errors.Is(s.Driver.Signal(ctx, id, 0), drivers.ErrUnknownTask), true)
	Equal(t, "Destroy", s.Driver.Destroy(ctx, id), nil)
}

func signals(t *testing.T, s *Subject) {
	task := s.Task(t, "trap 'echo hup' HUP; trap 'exit 3' "+s.StopSignal+"; "+Idle)
	task.Start()
	task.AwaitOutput("ready")
	Equal(t, "error", s.Driver.Signal(Context(t), task.Spec.ID, syscall.SIGHUP), nil)
	task.AwaitOutput("hup")
	Equal(t, "error", s.Driver.Signal(Context(t), task.Spec.ID, 0), nil)
	Equal(t, "exit", task.Wait(), model.Exit{Code: 3})
	Equal(t, "error after the end", s.Driver.Signal(Context(t), task.Spec.ID, 0), nil)
}

func kill(t *testing.T, s *Subject) {
	task := s.Task(t, "trap '' INT TERM; "+Idle)
	task.Start()
	task.AwaitOutput("ready")
	Equal(t, "error", s.Driver.Kill(Context(t), task.Spec.ID), nil)
	Equal(t, "exit", task.Wait(), model.Exit{Code: 137, Signal: 9})
	Equal(t, "error after the end", s.Driver.Kill(Context(t), task.Spec.ID), nil)
}

func destroy(t *testing.T, s *Subject) {
	task := s.Task(t, Idle)
	listed := func() bool {
		ids, err := s.Driver.Tasks(Context(t))
		Equal(t, "error", err, nil)
		return slices.Contains(ids, task.Spec.ID)
	}
	task.Start()
	Equal(t, "listed", listed(), true)
	Equal(t, "error", s.Driver.Destroy(Context(t), task.Spec.ID), nil)
	Equal(t, "listed", listed(), false)
	_, err := s.Driver.Inspect(Context(t), task.Spec.ID)
	Equal(t, "unknown", errors.Is(err, drivers.ErrUnknownTask), true)
}

func cancelledWait(t *testing.T, s *Subject) {
	task := s.Task(t, Idle)
	task.Start()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := s.Driver.Wait(ctx, task.Spec.ID)
	Equal(t, "timed out", errors.Is(err, context.DeadlineExceeded), true)
	run, err := s.Driver.Inspect(Context(t), task.Spec.ID)
	Equal(t, "error", err, nil)
	Equal(t, "exit", run.Exit, nil)
}

func rotation(t *testing.T, s *Subject) {
	line := strings.Repeat("x", 999)
	task := s.Task(t, "yes "+line+" | head -n 4500; echo end")
	task.Start()
	task.Wait()
	kept, ok := strings.CutSuffix(task.Output(logs.Stdout), "end\n")
	if !ok || len(kept) < 2<<20 || len(kept) > 3<<20 || strings.Trim(kept, "x\n") != "" {
		t.Fatalf("kept %d bytes (with the end: %v), want the newest three files of 1 MB", len(kept), ok)
	}
}

func logsDisabled(t *testing.T, s *Subject) {
	task := s.Task(t, "yes | head -n 100000")
	task.Spec.Logs.Disabled = true
	task.Start()
	Equal(t, "exit", task.Wait(), model.Exit{})
	Equal(t, "bytes kept", len(task.Output(logs.Stdout)), 0)
}

func stats(t *testing.T, s *Subject) {
	task := s.Task(t, "while :; do :; done")
	task.Start()
	Eventually(t, "usage", func() bool {
		used, err := s.Driver.Stats(Context(t), task.Spec.ID)
		Equal(t, "error", err, nil)
		return used.UserCPU+used.SystemCPU > 0 && used.Memory > 0 && !used.Time.IsZero()
	})
}

func outOfMemory(t *testing.T, s *Subject) {
	if !s.Limits {
		t.Skip("this driver enforces no limits here")
	}
	task := s.Task(t, `x=0123456789; while [ ${#x} -lt 200000000 ]; do x=$x$x; done`)
	task.Spec.Resources.MemoryMB = 16
	task.Start()
	Equal(t, "exit", task.Wait(), model.Exit{Code: 137, Signal: 9, OOMKilled: true})
}

func adoption(t *testing.T, s *Subject) {
	if s.Restart == nil {
		t.Skip("this driver cannot be restarted here")
	}
	ended, running := s.Task(t, "exit 4"), s.Task(t, "trap 'echo bye; exit 5' HUP; "+Idle)
	ended.Start()
	ended.Wait()
	started := running.Start().Started
	running.AwaitOutput("ready")

	s.Driver = s.Restart()
	Equal(t, "earlier exit", ended.Wait(), model.Exit{Code: 4})
	run := running.Start()
	Equal(t, "adopted", run.Exit == nil && run.Started.Equal(started), true)
	Equal(t, "error", s.Driver.Signal(Context(t), running.Spec.ID, syscall.SIGHUP), nil)
	if exit := running.Wait(); exit != (model.Exit{Code: 5}) && !exit.Unknown {
		t.Fatalf("exit: got %+v, want code 5 or unknown", exit)
	}
	Equal(t, "output", running.Output(logs.Stdout), "ready\nbye\n")
}
