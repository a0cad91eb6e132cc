package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// serve is the script of a service that makes the file "up" when it is ready, and "down" when it is told to stop.
const serve = "trap ': > $OUT/down; exit' INT TERM; : > $OUT/up; sleep " + forever + " & wait"

func newServer(script string) *api.Job {
	job := newService(1, 1, "")
	job.TaskGroups[0].Tasks[0].SetConfig("args", []string{"-c", script})
	return job
}

// downtime has a running server replaced, and returns the time from its stop until its successor is ready. The times
// are those of their files, which are as exact as the kernel's tick.
func (c *cluster) downtime(ctx context.Context, replace func() error) (ms float64, err error) {
	if _, err := c.awaitFile(ctx, "up", 20*time.Millisecond); err != nil {
		return 0, err
	}
	if err := errors.Join(os.Remove(filepath.Join(c.out, "up")), replace()); err != nil {
		return 0, err
	}
	up, err := c.awaitFile(ctx, "up", 20*time.Millisecond)
	if err != nil {
		return 0, err
	}
	down, err := os.Stat(filepath.Join(c.out, "down"))
	if err != nil {
		return 0, fmt.Errorf("the successor has started, but the first task was never told to stop: %w", err)
	}
	return milliseconds(up.Sub(down.ModTime())), nil
}

// update gives a container on a static port a new image of 50 MB, which comes over a link of 100 Mbit/s.
func (t *trial) update(ctx context.Context) error {
	return t.withCluster(ctx, 1, func(c *cluster) error {
		withImage := func(image string) *api.Job {
			job := c.inContainer(newServer(serve), image)
			job.TaskGroups[0].Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: 8080}}}}
			job.TaskGroups[0].Tasks[0].SetConfig("ports", []string{"http"})
			return job
		}
		registry, image, err := c.publish(ctx, t.scaled(50)*1e6)
		if err != nil {
			return err
		}
		if err := errors.Join(registry.Throttle(100), c.nodes[0].deploy(ctx, withImage(localImage), 0)); err != nil {
			return err
		}
		ms, err := c.downtime(ctx, func() error { return c.nodes[0].submit(withImage(image)) })
		t.headline("update with a pull, ms down", ms)
		return err
	})
}

// move drains a service with a sticky disk of 400 MB over a link of 400 Mbit/s. One file grows all the while. Each
// task notes a checksum of the large file, but only once it is up, so that this is no part of the down time.
func (t *trial) move(ctx context.Context) error {
	return t.withCluster(ctx, 2, func(c *cluster) error {
		megabytes := t.scaled(400)
		job := newServer(fmt.Sprintf(`OUT=%s; cd $NOMAD_ALLOC_DIR/data; [ -e table ] || head -c %d000000 /dev/urandom > table
			while sleep 0.1; do date >> log; done &
			(sleep 1; cksum table > $OUT/sum; mv $OUT/sum $OUT/sum-$NODE) &
			%s`, c.out, megabytes, serve))
		job.TaskGroups[0].Tasks[0].Env = map[string]string{"NODE": "${node.unique.name}"}
		job.TaskGroups[0].EphemeralDisk = &api.EphemeralDisk{SizeMB: new(2*megabytes + 10), Sticky: new(true), Migrate: new(true)}
		if err := c.nodes[0].deploy(ctx, job, 0); err != nil {
			return err
		}
		allocs, _, err := c.nodes[0].api.Jobs().Allocations(*job.ID, false, nil)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == allocs[0].NodeName })
		source, target := c.nodes[at], c.nodes[1-at]
		checksum := func(n *node) (string, error) {
			_, err := c.awaitFile(ctx, "sum-"+n.name, 20*time.Millisecond)
			text, _ := os.ReadFile(filepath.Join(c.out, "sum-"+n.name))
			return string(text), err
		}
		before, err := checksum(source)
		if err = errors.Join(err, source.host.Throttle(400)); err != nil {
			return err
		}
		ms, err := c.downtime(ctx, func() error { return source.drain(allocs[0].NodeID) })
		if err != nil {
			return err
		}
		t.headline(fmt.Sprintf("drain with %d MB, ms down", megabytes), ms)
		after, err := checksum(target)
		if err == nil && after != before {
			return errors.New("the data has not arrived whole")
		}
		return err
	})
}
