package nomad_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

// oneTask returns a job whose group g has the task t, which gets a single try.
func oneTask(id, kind, command string, args ...string) *api.Job {
	task := &api.Task{
		Name: "t", Driver: "raw_exec", Config: map[string]any{"command": command, "args": args},
		Resources: &api.Resources{CPU: new(10), MemoryMB: new(32)},
		LogConfig: &api.LogConfig{Disabled: new(true)},
	}
	group := &api.TaskGroup{
		Name: new("g"), Tasks: []*api.Task{task},
		RestartPolicy: &api.RestartPolicy{Attempts: new(0), Mode: new("fail")},
	}
	if kind == api.JobTypeBatch || kind == api.JobTypeService {
		group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	}
	return &api.Job{ID: new(id), Name: new(id), Type: new(kind), TaskGroups: []*api.TaskGroup{group}}
}

// awaitFile waits until a job's task has made a file in the product's folder, and returns its text without what
// differs from one run to the next. If the task fails instead, the error has its events.
func (p *product) awaitFile(t *testing.T, namespace, job, name string) (text string, failure error) {
	t.Helper()
	harness.Until(t, "the file "+name, func() error {
		allocs, _, err := p.api.Jobs().Allocations(job, true, &api.QueryOptions{Namespace: namespace})
		if err != nil || len(allocs) == 0 {
			return fmt.Errorf("%s has no alloc: %w", job, err)
		}
		alloc := allocs[0]
		var events []string
		for _, state := range alloc.TaskStates {
			for _, event := range state.Events {
				events = append(events, event.DisplayMessage)
			}
		}
		if alloc.ClientStatus == api.AllocClientStatusFailed {
			failure = fmt.Errorf("%s", strings.Join(events, "\n"))
			return nil
		}
		content, err := os.ReadFile(filepath.Join(p.dir, name))
		if err != nil {
			return fmt.Errorf("%w, after %q", err, events)
		}
		text = p.withoutIDs(string(content), alloc)
		return nil
	})
	return text, failure
}

func (p *product) withoutIDs(text string, alloc *api.AllocationListStub) string {
	allocs := map[string]string{"nomad": "alloc", "caravan": "allocs"}[p.name]
	return strings.NewReplacer(
		filepath.Join(p.dataDir(), allocs, alloc.ID), "ALLOC_DIR", p.dir, "DIR",
		alloc.ID, "ALLOC_ID", alloc.ID[:8], "SHORT_ID", alloc.NodeID, "NODE_ID",
	).Replace(text)
}

// publish returns a shell command that moves a file to where awaitFile looks, which sees it whole or not at all.
func (p *product) publish(file, name string) string {
	return fmt.Sprintf("cp %s %s.new && mv %[2]s.new %[2]s", file, filepath.Join(p.dir, name))
}
