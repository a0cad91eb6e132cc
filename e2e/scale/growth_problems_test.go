package scale

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

func problemFeatures() []feature {
	return []feature{
		{"problems-jobs", 30, 2, func(t *trial) { t.fail(t.size, 1) }},
		{"problems-allocs", 30, 2, func(t *trial) { t.fail(1, t.size) }},
		{"problems-unplaced", 100, 2, manyUnplaced},
		{"alerts", 30, 1, alertOfMany},
	}
}

// failing returns a batch job that fails for good at its first try.
func failing(id string, count int) *nomad.Job {
	job := newJob(id, nomad.JobTypeBatch, "echo no such bucket >&2; exit 3", count)
	job.TaskGroups[0].RestartPolicy = &nomad.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	job.TaskGroups[0].ReschedulePolicy = &nomad.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	return job
}

// awaitProblems returns the problems that have a code, once there are this many.
func (c client) awaitProblems(code string, count int) (found []wire.Notice) {
	c.b.Helper()
	harness.Until(c.b, "the problems", func() error {
		_, err := c.Raw().Query(wire.ProblemsPath, &found, nil)
		found = slices.DeleteFunc(found, func(n wire.Notice) bool { return string(n.Code) != code })
		return cmp.Or(err, harness.Equal(len(found), count))
	})
	return found
}

func (t *trial) fail(jobs, count int) {
	inParallel(t.b, jobs, func(i int) error { return t.api.register(failing(fmt.Sprint("job-", i), count)) })
	problems := t.api.awaitProblems("batch-failed", jobs)
	harness.Until(t.b, "all to fail", func() error {
		allocs, err := t.node.Allocs("job-0")
		return cmp.Or(err, harness.Equal(len(allocs.With("failed")), count))
	})
	t.readProblems()
	t.once("ack-cli", t.command("problem", "ack", string(problems[0].ID)))
}

func manyUnplaced(t *trial) {
	t.each("submit-api", func(i int) error {
		job := newJob(fmt.Sprint("job-", i), nomad.JobTypeService, harness.Idle, 1)
		return t.api.register(job.Constrain(nomad.NewConstraint("${node.class}", "=", "rare")))
	})
	t.api.awaitProblems("unplaced", t.size)
	t.readProblems()
}

// readProblems writes before each read, as a live cluster would, so that no answer is left over from the last.
func (t *trial) readProblems() {
	for way, read := range map[string]func() error{
		"status-cli": t.command("status"), "status-api": t.read(wire.StatusPath),
		"list-cli": t.command("problem", "list"), "list-api": t.read(wire.ProblemsPath),
		"job-cli": t.command("job", "status", "job-0"), "metrics-api": t.read("/v1/metrics?format=prometheus"),
		"why-cli": t.command("job", "why", "job-0"), "why-api": t.read(wire.Path(wire.WhyPath, "job-0")),
	} {
		t.repeat(way, func() error {
			return cmp.Or(t.putVariable("clock", nomad.VariableItems{"now": time.Now().String()}), read())
		})
	}
}

// alertOfMany has a receiver told of many failures. Most of that time is the wait for more news.
func alertOfMany(t *trial) {
	var told atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var news struct{ Started []struct{ Code string } }
		_ = json.NewDecoder(r.Body).Decode(&news) // what cannot be read is not counted
		for _, problem := range news.Started {
			if problem.Code == "batch-failed" {
				told.Add(1)
			}
		}
	}))
	defer receiver.Close()
	inParallel(t.b, t.size, func(i int) error { return t.api.register(failing(fmt.Sprint("job-", i), 1)) })
	t.api.awaitProblems("batch-failed", t.size)
	t.once("add-cli", t.command("alert", "add", "-url", receiver.URL, "ops"))
	t.once("told", func() error {
		return harness.Poll(harness.Patience, func() error { return harness.Equal(int(told.Load()), t.size) })
	})
	t.repeat("test-cli", t.command("alert", "test", "ops"))
}

// BenchmarkCrashLoop times a task's third failure, by its own clock, up to when all of 3 nodes list the crash loop.
func BenchmarkCrashLoop(b *testing.B) {
	c := roomyCluster(b, 3)
	c.Nodes[0].RunJob(harness.Job{
		ID: "web", Script: "date +%s%N >> $OUT/failures; exit 1", Group: "restart {\nattempts = 2\ndelay = \"200ms\"\n}",
	}.String(), "-detach")
	for _, n := range c.Nodes {
		for api := connect(b, n); ; time.Sleep(2 * time.Millisecond) {
			var problems strings.Builder
			harness.Must(b, api.copy(&problems, wire.ProblemsPath))
			if strings.Contains(problems.String(), "crash-loop") {
				break
			}
		}
	}
	third, err := strconv.ParseInt(c.Lines("failures")[2], 10, 64)
	harness.Must(b, err)
	report(b, ms(time.Since(time.Unix(0, third))), "ms")
}
