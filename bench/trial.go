package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/retry"
)

// forever is the argument of the sleep that stands for a service.
const forever = "86400"

// settle is how long a node is left alone before its memory is read.
const settle = 4 * time.Second

// trial is one workload on one product.
type trial struct {
	product *product
	driver  string
	dir     string
	size    float64
	figures []figure
}

type figure struct {
	name     string
	value    float64
	headline bool // it is in the chart
}

func (t *trial) report(name string, value float64) { t.add(figure{name, value, false}) }

func (t *trial) headline(name string, value float64) { t.add(figure{name, value, true}) }

// add also prints a figure at once, so that a later failure does not lose it.
func (t *trial) add(f figure) {
	fmt.Fprintf(os.Stderr, "  %s: %.2f\n", f.name, f.value)
	t.figures = append(t.figures, f)
}

func (t *trial) scaled(count int) int { return max(1, int(math.Round(float64(count)*t.size))) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func median(samples []time.Duration) float64 {
	slices.Sort(samples)
	return milliseconds(samples[len(samples)/2])
}

// until polls, as a user's script would.
func until(ctx context.Context, what string, every time.Duration, holds func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	for !holds() {
		if err := retry.Sleep(ctx, every); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
	return nil
}

// newJob returns a job of one group of one small task.
func newJob(id, kind string, count int, script string) *api.Job {
	task := api.NewTask("t", rawExecDriver).SetConfig("command", "/bin/sh").SetConfig("args", []string{"-c", script})
	task.Resources = &api.Resources{CPU: new(5), MemoryMB: new(32)}
	task.LogConfig = &api.LogConfig{MaxFiles: new(2), MaxFileSizeMB: new(1)}
	group := api.NewTaskGroup("g", count).AddTask(task).RequireDisk(&api.EphemeralDisk{SizeMB: new(10)})
	return &api.Job{ID: &id, Type: &kind, TaskGroups: []*api.TaskGroup{group}}
}

// newService returns a service that rolls and migrates so many allocs at a time, each healthy after 100 ms.
func newService(count, parallel int, version string) *api.Job {
	job, healthy := newJob("web", api.JobTypeService, count, ": "+version+"; exec sleep "+forever), new(100*time.Millisecond)
	job.TaskGroups[0].Update = &api.UpdateStrategy{MaxParallel: &parallel, MinHealthyTime: healthy}
	job.TaskGroups[0].Migrate = &api.MigrateStrategy{MaxParallel: new(1), HealthCheck: new("task_states"), MinHealthyTime: healthy}
	return job
}

func (n *node) submit(job *api.Job) error {
	_, _, err := n.api.Jobs().Register(job, nil)
	return err
}

func (n *node) drain(id string) error {
	_, err := n.api.Nodes().UpdateDrain(id, &api.DrainSpec{Deadline: time.Hour}, false, nil)
	return err
}

func (n *node) summary(id string) api.TaskGroupSummary {
	summary, _, err := n.api.Jobs().Summary(id, nil)
	if err != nil {
		return api.TaskGroupSummary{}
	}
	return summary.Summary["g"]
}

// deploy submits a service, and waits for the deployment of that version to succeed.
func (n *node) deploy(ctx context.Context, job *api.Job, version uint64) error {
	if err := n.submit(job); err != nil {
		return err
	}
	return until(ctx, "the deployment", 10*time.Millisecond, func() bool {
		latest, _, _ := n.api.Jobs().LatestDeployment(*job.ID, nil)
		return latest != nil && latest.JobVersion == version && latest.Status == api.DeploymentStatusSuccessful
	})
}

// awaitFile waits for a task to make a file in the out folder, and returns when it did.
func (c *cluster) awaitFile(ctx context.Context, name string, every time.Duration) (made time.Time, err error) {
	err = until(ctx, "the file "+name, every, func() bool {
		info, err := os.Stat(filepath.Join(c.out, name))
		if err == nil {
			made = info.ModTime()
		}
		return err == nil
	})
	return made, err
}

// clockJob returns a batch job whose task writes down the time, and a function that waits for that.
func (c *cluster) clockJob(id string) (*api.Job, func(context.Context) (time.Time, error)) {
	path := filepath.Join(c.dir, id)
	return newJob(id, api.JobTypeBatch, 1, "exec date +%s%N > "+path), func(ctx context.Context) (time.Time, error) {
		var nanoseconds int64
		err := until(ctx, "the task", 2*time.Millisecond, func() bool {
			text, _ := os.ReadFile(path)
			nanoseconds, _ = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			return nanoseconds > 0
		})
		return time.Unix(0, nanoseconds), err
	}
}
