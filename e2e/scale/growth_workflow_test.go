package scale

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

func workflowFeatures() []feature {
	return []feature{
		{"merge-lines", 20_000, 2, func(t *trial) { t.mergeLogs(4, t.size) }},
		{"merge-allocs", 20, 2, func(t *trial) { t.mergeLogs(t.size, 100) }},
		{"merge-launches", 20, 2, mergeLaunches},
		{"restart", 20, 2, restartInTurn},
		{"preempt-allocs", 20, 1, func(t *trial) { t.preempt(t.size) }},
		{"preempt-victims", 20, 1, func(t *trial) { t.preempt(1) }},
		{"isolated", 10, 1, manyIsolated},
	}
}

// mergeLogs waits for a batch job whose allocs write to both streams, and reads all of that again by time.
func (t *trial) mergeLogs(allocs, lines int) {
	job := harness.Job{ID: "report", Type: "batch", Count: allocs, Script: fmt.Sprintf("seq %d; seq %[1]d >&2", lines/2)}
	t.once("wait-cli", func() error { return t.node.TryJob("run", job.String(), "-wait").Err() })
	t.readLogs("report")
}

func (t *trial) readLogs(job string) {
	t.repeat("all-cli", t.command("job", "logs", job))
	t.repeat("since-cli", t.command("job", "logs", "-since", "1h", "-timestamps", job))
	t.repeat("nothing-since-cli", t.command("job", "logs", "-since", time.Now().Format(time.RFC3339Nano), job))
}

func mergeLaunches(t *trial) {
	job := newJob("report", nomad.JobTypeBatch, "seq 100", 1)
	job.ParameterizedJob = new(nomad.ParameterizedJobConfig)
	harness.Must(t.b, t.api.register(job))
	t.each("wait-cli", func(int) error { return t.node.Try("job", "dispatch", "-wait", "report").Err() })
	t.readLogs("report")
}

// restartInTurn restarts allocs five at a time: by the command, and then for a changed variable.
func restartInTurn(t *trial) {
	job := newJob("web", nomad.JobTypeService, harness.Idle, t.size)
	group := job.TaskGroups[0]
	group.Update = &nomad.UpdateStrategy{MaxParallel: new(5), MinHealthyTime: new(time.Millisecond)}
	group.Tasks[0].Templates = []*nomad.Template{{
		EmbeddedTmpl: new(`{{ with nomadVar "nomad/jobs/web" }}{{ .word }}{{ end }}`), DestPath: new("local/word"), Splay: new(time.Duration(0)),
	}}
	t.node.Run("var", "put", "nomad/jobs/web", "word=first")
	harness.Must(t.b, t.api.register(job))
	t.api.await("web", t.size, 0)
	t.once("cli", t.command("job", "restart", "-yes", "-batch-size", "5", "web"))
	t.once("change-cli", func() error {
		t.node.Run("var", "patch", "nomad/jobs/web", "word=second")
		return harness.Poll(patience, func() error {
			allocs, err := t.node.Allocs("web")
			left := slices.DeleteFunc(allocs, func(a *nomad.AllocationListStub) bool { return a.TaskStates["t"].Restarts == 2 })
			return cmp.Or(err, harness.Equal(len(left), 0))
		})
	})
	t.once("reschedule-cli", t.command("job", "restart", "-yes", "-reschedule", "-batch-size", "5", "web"))
}

// preempt fills a node with the trial's number of allocs, and has a count of more important ones take all their room.
func (t *trial) preempt(count int) {
	const room = 900_000 // MB, of a million
	t.node.Run("operator", "scheduler", "set-config", "-preempt-service-scheduler=true")
	filling := func(id string, priority, count int) *nomad.Job {
		job := newJob(id, nomad.JobTypeService, harness.Idle, count)
		job.Priority, job.TaskGroups[0].Tasks[0].Resources.MemoryMB = &priority, new(room/count)
		return job
	}
	t.start(filling("low", 20, t.size))
	high := filling("high", 80, count)
	t.repeat("plan-api", func() error {
		_, _, err := t.api.Jobs().Plan(high, true, nil)
		return err
	})
	t.once("run-api", func() error {
		t.start(high)
		return nil
	})
	t.repeat("why-cli", t.command("job", "why", "low"))
}

// manyIsolated starts and stops tasks of the exec driver.
func manyIsolated(t *trial) {
	job := newJob("web", nomad.JobTypeService, harness.Idle, t.size)
	job.TaskGroups[0].Tasks[0].Driver = "exec"
	var running []*nomad.Allocation
	t.once("start-api", func() error {
		running = t.start(job)
		return nil
	})
	t.repeat("enter-cli", t.command("alloc", "exec", "-t=false", running[0].ID, "true"))
	t.once("stop-cli", t.command("job", "stop", "web"))
}
