package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/retry"
)

const (
	rawExecDriver = "raw_exec"
	execDriver    = "exec"
	dockerDriver  = "docker"
)

type workload struct {
	name string
	// section heads its figures.
	section string
	driver  string
	// programs must be on the PATH.
	programs []string
	run      func(*trial, context.Context) error
}

func workloads() []workload {
	const processes = "Processes (raw_exec)"
	docker := []string{"dockerd", "docker", "busybox"}
	return []workload{
		{"containers", "Containers", dockerDriver, docker, (*trial).containers},
		{"output", "Containers", dockerDriver, docker, (*trial).output},
		{"update", "Containers", dockerDriver, append(docker, "docker-registry", "tc"), (*trial).update},
		{"move", "Data", rawExecDriver, []string{"tc"}, (*trial).move},
		{"exec", "Isolated processes (exec)", execDriver, []string{"busybox"}, (*trial).sandbox},
		{"start", processes, rawExecDriver, nil, (*trial).start},
		{"latency", processes, rawExecDriver, nil, (*trial).latency},
		{"burst", processes, rawExecDriver, nil, (*trial).burst},
		{"density", processes, rawExecDriver, nil, (*trial).density},
		{"failover", "A cluster of three", rawExecDriver, nil, (*trial).failover},
		{"rollout", "A cluster of three", rawExecDriver, nil, (*trial).rollout},
	}
}

// start takes the best of three cold starts. Nomad's client sometimes misses its own server and backs off.
func (t *trial) start(ctx context.Context) error {
	var samples []time.Duration
	for range 3 {
		if err := t.withHosts(ctx, 1, func(c *cluster) error {
			job, ran := c.clockJob("first")
			began := time.Now()
			if err := c.start(c.nodes[0]); err != nil {
				return err
			}
			if err := until(ctx, "the API", 2*time.Millisecond, func() bool { return c.nodes[0].submit(job) == nil }); err != nil {
				return err
			}
			at, err := ran(ctx)
			samples = append(samples, at.Sub(began))
			return err
		}); err != nil {
			return err
		}
	}
	t.headline("cold start to first task, ms", milliseconds(slices.Min(samples)))
	return nil
}

func (t *trial) latency(ctx context.Context) error {
	for _, size := range []int{1, 3} {
		var running, complete []time.Duration
		if err := t.withCluster(ctx, size, func(c *cluster) error {
			for i := range t.scaled(25) {
				n, id := c.nodes[i%size], "job"+strconv.Itoa(i)
				job, ran := c.clockJob(id)
				began := time.Now()
				if err := n.submit(job); err != nil {
					return err
				}
				at, err := ran(ctx)
				err = errors.Join(err, until(ctx, "completion", 2*time.Millisecond, func() bool { return n.summary(id).Complete == 1 }))
				running, complete = append(running, at.Sub(began)), append(complete, time.Since(began))
				if err := errors.Join(err, retry.Sleep(ctx, 100*time.Millisecond)); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
		if size == 1 {
			t.headline("submit to running, ms", median(running))
			t.report("submit to seen complete, ms", median(complete))
		} else {
			t.report("3 nodes: submit to running, ms", median(running))
		}
	}
	return nil
}

func (t *trial) burst(ctx context.Context) error {
	return t.withCluster(ctx, 1, func(c *cluster) error {
		n, count, path := c.nodes[0], t.scaled(200), filepath.Join(c.dir, "ran")
		began := time.Now()
		if err := n.submit(newJob("burst", api.JobTypeBatch, count, "echo $NOMAD_ALLOC_INDEX >> "+path)); err != nil {
			return err
		}
		err := until(ctx, "the burst", 10*time.Millisecond, func() bool { return n.summary("burst").Complete == count })
		t.headline("batch burst, ms a task", milliseconds(time.Since(began))/float64(count))
		text, _ := os.ReadFile(path)
		ran := strings.Fields(string(text))
		slices.Sort(ran)
		if err == nil && (len(ran) != count || len(slices.Compact(ran)) != count) {
			return errors.New("not every task ran exactly once")
		}
		return err
	})
}

func (t *trial) density(ctx context.Context) error {
	const watch = 10 * time.Second
	return t.withCluster(ctx, 1, func(c *cluster) error {
		n, count := c.nodes[0], t.scaled(100)
		err := retry.Sleep(ctx, settle)
		idle, began := n.overhead(), time.Now()
		t.headline("idle memory, MB", idle.memoryKB/1024)
		if err = errors.Join(err, n.submit(newService(count, count, "v1"))); err != nil {
			return err
		}
		err = until(ctx, "every task", 10*time.Millisecond, func() bool { return n.summary("web").Running == count })
		t.report("start services, ms a task", milliseconds(time.Since(began))/float64(count))
		err = errors.Join(err, retry.Sleep(ctx, settle))
		before := n.overhead()
		err = errors.Join(err, retry.Sleep(ctx, watch))
		after := n.overhead()
		t.headline("memory a running task, KB", (after.memoryKB-idle.memoryKB)/float64(count))
		t.report("CPU with tasks idle, ms a second", milliseconds(after.cpu-before.cpu)/watch.Seconds())
		if err != nil {
			return err
		}
		return t.restart(ctx, c, count)
	})
}

// restart kills the agent under its tasks. Only a task that is managed again can be sent a signal.
func (t *trial) restart(ctx context.Context, c *cluster, count int) error {
	n := c.nodes[0]
	allocs, _, err := n.api.Jobs().Allocations("web", false, nil)
	if err = errors.Join(err, n.agent.Process.Kill()); err != nil {
		return err
	}
	<-n.exited
	began := time.Now()
	if err := c.start(n); err != nil {
		return err
	}
	for some := range slices.Chunk(allocs, 10) {
		if err := until(ctx, "a managed task", 2*time.Millisecond, func() bool {
			return n.api.Allocations().Signal(&api.Allocation{ID: some[0].ID}, nil, "t", "SIGCONT") == nil
		}); err != nil {
			return err
		}
	}
	t.report("agent restart to all tasks managed, ms", milliseconds(time.Since(began)))
	if running := sleepers(n); running != count {
		return fmt.Errorf("%d of %d tasks run after the restart", running, count)
	}
	return nil
}

// failover takes both cases, since Caravan waits longer before it replaces an alloc whose copies must not overlap.
func (t *trial) failover(ctx context.Context) error {
	if err := t.replace(ctx, 2, "node death to one of two replicas replaced, ms"); err != nil {
		return err
	}
	return t.replace(ctx, 1, "node death to an only alloc replaced, ms")
}

func (t *trial) replace(ctx context.Context, count int, figure string) error {
	return t.withCluster(ctx, 3, func(c *cluster) error {
		// Nomad's leader is spared: after an election it would wait minutes before it gave a node up.
		leader, err := c.nodes[0].api.Status().Leader()
		victim := c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return !strings.HasPrefix(leader, n.host.Addr.String()+":") })]
		job := newService(count, count, "v1").Constrain(api.NewConstraint("", api.ConstraintDistinctHosts, "true")).
			AddAffinity(api.NewAffinity("${node.unique.name}", "=", victim.name, 100))
		if err = errors.Join(err, c.nodes[0].deploy(ctx, job, 0), retry.Sleep(ctx, 2*time.Second)); err != nil {
			return err
		}
		if sleepers(victim) != 1 {
			return errors.New("the service is not on the node that it prefers")
		}
		began := time.Now()
		if err := victim.host.PowerOff(); err != nil {
			return err
		}
		err = until(ctx, "the replacement", 10*time.Millisecond, func() bool { return sleepers(c.nodes...) == count })
		t.headline(figure, milliseconds(time.Since(began)))
		return err
	})
}

func (t *trial) rollout(ctx context.Context) error {
	return t.withCluster(ctx, 3, func(c *cluster) error {
		n, count := c.nodes[0], t.scaled(12)
		nodes, _, err := n.api.Nodes().List(nil)
		if err = errors.Join(err, n.deploy(ctx, newService(count, 1, "v1"), 0)); err != nil {
			return err
		}
		began := time.Now()
		if err := n.deploy(ctx, newService(count, 1, "v2"), 1); err != nil {
			return err
		}
		t.headline("rolling update, ms", milliseconds(time.Since(began)))

		id := nodes[slices.IndexFunc(nodes, func(listed *api.NodeListStub) bool { return listed.Name == n.name })].ID
		began = time.Now()
		if err := n.drain(id); err != nil {
			return err
		}
		err = until(ctx, "the drain", 10*time.Millisecond, func() bool { return sleepers(n) == 0 && sleepers(c.nodes...) == count })
		t.report("drain, ms", milliseconds(time.Since(began)))
		return err
	})
}
