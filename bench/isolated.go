package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/retry"
)

// inContainer makes a job's task a container, which sees the cluster's out folder as $OUT.
func (c *cluster) inContainer(job *api.Job, image string) *api.Job {
	task := job.TaskGroups[0].Tasks[0]
	task.Driver, task.Env = dockerDriver, map[string]string{"OUT": "/out"}
	task.SetConfig("image", image).SetConfig("volumes", []string{c.out + ":/out"})
	return job
}

// inSandbox gives a job's task to the exec driver. It needs only busybox, and sees the cluster's out folder as $OUT.
func (c *cluster) inSandbox(job *api.Job) *api.Job {
	group := job.TaskGroups[0]
	task := group.Tasks[0]
	task.Driver, task.Env = execDriver, map[string]string{"OUT": "/out"}
	task.SetConfig("command", c.busybox).SetConfig("args", append([]string{"sh"}, task.Config["args"].([]string)...))
	group.Volumes = map[string]*api.VolumeRequest{"out": {Name: "out", Type: "host", Source: "out"}}
	task.VolumeMounts = []*api.VolumeMount{{Volume: new("out"), Destination: new("/out")}}
	return job
}

// startLatency returns the median time from the submit of a batch job until its task has made a file. A first run,
// which starts the driver, is not counted. Each is left to end before the next begins.
func (c *cluster) startLatency(ctx context.Context, runs int, isolate func(*api.Job) *api.Job) (float64, error) {
	var samples []time.Duration
	for i := range 1 + runs {
		n, id := c.nodes[0], "job"+strconv.Itoa(i)
		began := time.Now()
		if err := n.submit(isolate(newJob(id, api.JobTypeBatch, 1, ": > $OUT/"+id))); err != nil {
			return 0, err
		}
		_, err := c.awaitFile(ctx, id, time.Millisecond)
		samples = append(samples, time.Since(began))
		err = errors.Join(err, until(ctx, "completion", 20*time.Millisecond, func() bool { return n.summary(id).Complete == 1 }))
		if err = errors.Join(err, retry.Sleep(ctx, 300*time.Millisecond)); err != nil {
			return 0, err
		}
	}
	return median(samples[1:]), nil
}

// costOfEach starts a service, and returns the time and the product's memory that each of its tasks has taken.
func (n *node) costOfEach(ctx context.Context, job *api.Job) (ms, memoryKB float64, err error) {
	count := *job.TaskGroups[0].Count
	if err := retry.Sleep(ctx, settle); err != nil {
		return 0, 0, err
	}
	idle, began := n.overhead(), time.Now()
	if err := n.submit(job); err != nil {
		return 0, 0, err
	}
	err = until(ctx, "every task", 20*time.Millisecond, func() bool { return n.summary(*job.ID).Running == count })
	took := time.Since(began)
	err = errors.Join(err, retry.Sleep(ctx, settle))
	return milliseconds(took) / float64(count), (n.overhead().memoryKB - idle.memoryKB) / float64(count), err
}

func (t *trial) containers(ctx context.Context) error {
	return t.withCluster(ctx, 1, func(c *cluster) error {
		isolate, count := func(job *api.Job) *api.Job { return c.inContainer(job, localImage) }, t.scaled(30)
		latency, err := c.startLatency(ctx, t.scaled(10), isolate)
		if err != nil {
			return err
		}
		t.headline("submit to running, ms", latency)
		ms, memoryKB, err := c.nodes[0].costOfEach(ctx, isolate(newService(count, count, "v1")))
		t.headline("burst of starts, ms a container", ms)
		t.headline("memory a running container, KB", memoryKB)
		return err
	})
}

func (t *trial) sandbox(ctx context.Context) error {
	return t.withCluster(ctx, 1, func(c *cluster) error {
		count := t.scaled(50)
		latency, err := c.startLatency(ctx, t.scaled(15), c.inSandbox)
		if err != nil {
			return err
		}
		t.headline("submit to running, ms", latency)
		_, memoryKB, err := c.nodes[0].costOfEach(ctx, c.inSandbox(newService(count, count, "v1")))
		t.headline("memory a running task, KB", memoryKB)
		return err
	})
}

// output has a container print lines of 100 bytes as fast as it can. The engine's CPU counts too, since how a product
// asks for the output decides how much of the work is the engine's. Only what reaches the log files earns credit.
func (t *trial) output(ctx context.Context) error {
	const last = "end\n"
	return t.withCluster(ctx, 1, func(c *cluster) error {
		n, megabytes := c.nodes[0], t.scaled(100)
		job := c.inContainer(newJob("chatty", api.JobTypeService, 1, fmt.Sprintf(
			": > $OUT/up; until [ -e $OUT/go ]; do sleep 0.05; done; yes %s | head -c %d000000; echo %sexec sleep %s",
			strings.Repeat("x", 99), megabytes, last, forever)), localImage)
		files := megabytes/10 + 2
		job.TaskGroups[0].Tasks[0].LogConfig = &api.LogConfig{MaxFiles: &files, MaxFileSizeMB: new(10)}
		job.TaskGroups[0].EphemeralDisk.SizeMB = new(20 * files)
		if err := n.submit(job); err != nil {
			return err
		}
		_, err := c.awaitFile(ctx, "up", 20*time.Millisecond)
		if err = errors.Join(err, retry.Sleep(ctx, time.Second)); err != nil {
			return err
		}
		before := n.overhead().cpu + n.engineCPU()
		if err := os.WriteFile(filepath.Join(c.out, "go"), nil, 0o644); err != nil {
			return err
		}
		var kept int64
		err = until(ctx, "the last line", 100*time.Millisecond, func() (ended bool) {
			kept, ended = n.logged(last)
			return ended
		})
		spent, share := n.overhead().cpu+n.engineCPU()-before, float64(kept-int64(len(last)))/1e6/float64(megabytes)
		t.headline("output, CPU ms a 100 MB kept", milliseconds(spent)/(float64(kept)/100e6))
		fmt.Fprintf(os.Stderr, "  %.1f%% of the output was kept\n", 100*share)
		if err == nil && share != 1 && t.product.keepsAllOutput {
			return fmt.Errorf("%d MB were printed, and %d bytes were kept", megabytes, kept)
		}
		return err
	})
}

// logged returns the size of all the standard output in a node's log files, and whether one of them ends so.
func (n *node) logged(end string) (bytes int64, ended bool) {
	paths, _ := filepath.Glob(filepath.Join(n.dir, "data/alloc*/*/alloc/logs/t.stdout.[0-9]*"))
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			continue
		}
		tail := make([]byte, len(end))
		if info, err := file.Stat(); err == nil {
			_, err = file.ReadAt(tail, info.Size()-int64(len(end)))
			bytes, ended = bytes+info.Size(), ended || err == nil && string(tail) == end
		}
		file.Close()
	}
	return bytes, ended
}
