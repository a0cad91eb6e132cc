// Package drivertest holds the contract that every driver must keep, as one suite of tests.
package drivertest

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"caravan/drivers"
	"caravan/drivers/logs"
	"caravan/model"
)

// patience bounds every wait, so that a broken driver fails a test and does not hang it.
const patience = time.Minute

// Subject is a driver under test.
type Subject struct {
	Driver drivers.Driver
	// Config returns the config of a task that runs `/bin/sh -c script`. Scripts need only busybox.
	Config func(script string) json.RawMessage
	// StopSignal is the name, as trap takes it, of the signal that zero stands for: "INT" or "TERM".
	StopSignal string
	// Limits is set if the driver enforces memory limits here.
	Limits bool
	// Restart, if set, ends the driver without touching its tasks, and returns its successor.
	Restart func() drivers.Driver
}

// Task is one task of a test. It is destroyed when the test ends.
type Task struct {
	Spec    drivers.TaskSpec
	tb      testing.TB
	subject *Subject
}

// Task makes the folders and the spec of a task that runs a script.
func (s *Subject) Task(tb testing.TB, script string) *Task {
	tb.Helper()
	task := &Task{tb: tb, subject: s, Spec: drivers.TaskSpec{
		ID:        drivers.TaskID{Alloc: model.NewID[model.AllocID](), Name: "main"},
		Run:       1,
		Job:       model.JobKey{Namespace: model.DefaultNamespace, ID: "contract"},
		Group:     "group",
		Config:    s.Config(script),
		Resources: model.TaskResources{CPU: 100, MemoryMB: 64},
		AllocDir:  tb.TempDir(),
		Logs:      model.Logs{MaxFiles: 3, MaxFileSizeMB: 1},
	}}
	for _, dir := range []string{logs.Dir, "main/local", "main/secrets", "main/tmp"} {
		task.must(os.MkdirAll(filepath.Join(task.Spec.AllocDir, dir), 0o755))
	}
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := s.Driver.Destroy(ctx, task.Spec.ID); err != nil {
			tb.Errorf("destroying the task: %v", err)
		}
	})
	return task
}

// Start starts the task.
func (t *Task) Start() drivers.Run {
	t.tb.Helper()
	run, err := t.subject.Driver.Start(Context(t.tb), t.Spec, func(string) {})
	t.must(err)
	return run
}

// Wait waits for the task to end, and returns how it did.
func (t *Task) Wait() model.Exit {
	t.tb.Helper()
	run, err := t.subject.Driver.Wait(Context(t.tb), t.Spec.ID)
	t.must(err)
	if run.Exit == nil || run.Number != t.Spec.Run || run.Ended.Before(run.Started) {
		t.tb.Fatalf("Wait returned %+v for run %d", run, t.Spec.Run)
	}
	return *run.Exit
}

// Output returns what the task's log files hold of a stream, oldest first.
func (t *Task) Output(stream logs.Stream) string {
	t.tb.Helper()
	paths, err := filepath.Glob(filepath.Join(t.Spec.AllocDir, logs.Dir, t.Spec.ID.Name+"."+string(stream)+".?"))
	t.must(err)
	var all strings.Builder
	for _, path := range paths {
		data, err := os.ReadFile(path)
		t.must(err)
		all.Write(data)
	}
	return all.String()
}

// AwaitOutput waits until the task's standard output holds some text.
func (t *Task) AwaitOutput(text string) {
	t.tb.Helper()
	Eventually(t.tb, "the output "+text, func() bool { return strings.Contains(t.Output(logs.Stdout), text) })
}

func (t *Task) must(err error) {
	t.tb.Helper()
	if err != nil {
		t.tb.Fatal(err)
	}
}

// Context returns a context that ends with the test, or when it has taken far too long.
func Context(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	tb.Cleanup(cancel)
	return ctx
}

// Eventually waits for something that another process does without telling us.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
