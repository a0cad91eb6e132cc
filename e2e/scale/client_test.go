package scale

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"caravan/e2e/harness"
)

// patience bounds the wait for a whole workload.
const patience = 10 * time.Minute

// client keeps its connections to a node open, as a program that makes many requests would.
type client struct {
	*nomad.Client

	b    *testing.B
	http *http.Client
}

func connect(b *testing.B, n *harness.Node) client {
	b.Helper()
	transport := &http.Transport{
		MaxIdleConnsPerHost: 32, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", n.Path("agent.sock"))
		},
	}
	b.Cleanup(transport.CloseIdleConnections)
	c := client{b: b, http: &http.Client{Transport: transport, Timeout: harness.Patience}}
	var err error
	c.Client, err = nomad.NewClient(&nomad.Config{Address: "http://localhost", HttpClient: c.http})
	harness.Must(b, err)
	return c
}

// fetch reads a path to its end, and decodes nothing.
func (c client) fetch(path string) error { return c.copy(io.Discard, path) }

func (c client) copy(to io.Writer, path string) error {
	response, err := c.http.Get("http://localhost" + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(to, response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return err
}

func (c client) register(job *nomad.Job) error {
	_, _, err := c.Jobs().Register(job, nil)
	return err
}

// await waits until a job has this many allocs that are running or complete.
func (c client) await(job string, running, complete int) {
	c.b.Helper()
	harness.Must(c.b, harness.Poll(patience, func() error {
		summary, _, err := c.Jobs().Summary(job, nil)
		if err != nil {
			return err
		}
		return harness.Equal(summary.Summary["g"], nomad.TaskGroupSummary{Running: running, Complete: complete})
	}))
}

// roomyCluster starts nodes that have room for any workload here.
func roomyCluster(b *testing.B, nodes int) *harness.Cluster {
	b.Helper()
	c := harness.Loopback(b, nodes)
	for _, n := range c.Nodes {
		n.Client = roomy
	}
	return c.Start()
}

const roomy = "cpu_total_compute = 1000000\nmemory_total_mb = 1000000\ndisk_total_mb = 1000000\n"

// newJob returns a job with one group, g, whose task t is a shell script.
func newJob(id, kind, script string, count int) *nomad.Job {
	group := &nomad.TaskGroup{
		Name: new("g"), Count: &count, EphemeralDisk: &nomad.EphemeralDisk{SizeMB: new(10)},
		Tasks: []*nomad.Task{{
			Name: "t", Driver: "raw_exec", Config: map[string]any{"command": "/bin/sh", "args": []string{"-c", script}},
			Resources: &nomad.Resources{CPU: new(10), MemoryMB: new(harness.TaskMemoryMB)},
			LogConfig: &nomad.LogConfig{MaxFiles: new(2), MaxFileSizeMB: new(1)},
		}},
	}
	if kind == nomad.JobTypeService {
		group.Update = &nomad.UpdateStrategy{MaxParallel: &count, MinHealthyTime: new(100 * time.Millisecond)}
	}
	return &nomad.Job{ID: &id, Type: &kind, TaskGroups: []*nomad.TaskGroup{group}}
}

// clients is how many requests are made at once.
const clients = 16

// inParallel calls work with each number below count, in order.
func inParallel(b *testing.B, count int, work func(i int) error) {
	b.Helper()
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(clients)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return work(i) })
	}
	harness.Must(b, group.Wait())
}
