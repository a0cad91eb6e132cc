package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"caravan/agent/config"
	"caravan/agent/steward"
	"caravan/api"
	"caravan/cluster"
	"caravan/gc"
	"caravan/model"
	"caravan/store"
)

// windDownTimeout bounds how long tasks get to stop of their own accord when a throw-away cluster ends.
const windDownTimeout = 10 * time.Second

func devCommand() *cli.Command {
	return &cli.Command{
		Name:      "dev",
		Usage:     "Run a throw-away cluster on this machine",
		ArgsUsage: "[JOB-FILE...]",
		Description: "It listens on loopback only and needs no root. Ctrl-C stops its tasks and removes its files.\n\n" +
			"Examples:\n  agent dev -nodes 3 examples/web.nomad.hcl",
		Flags:  []cli.Flag{&cli.Uint64Flag{Name: "nodes", Value: 1, Usage: "how many nodes to run"}},
		Action: dev,
	}
}

// devCluster is some nodes in this process, with their files in one temporary folder.
type devCluster struct {
	dir     string
	nodes   []*node
	running *errgroup.Group
	stop    context.CancelFunc
}

func dev(ctx context.Context, cmd *cli.Command) (err error) {
	out, size := cmd.Root().Writer, cmd.Uint64("nodes")
	if size < 1 || size > config.MaxLoopbackNodes {
		return fmt.Errorf("-nodes must be from 1 to %d", config.MaxLoopbackNodes)
	}
	jobs, err := readJobs(cmd.Args().Slice(), cmd.Root().ErrWriter)
	if err != nil {
		return err
	}
	// Closing the terminal must leave no more behind than Ctrl-C does, and nor may a closed pipe kill the
	// process. That signal is caught rather than ignored, which tasks would inherit.
	ctx, release := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer release()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	c := new(devCluster)
	defer func() { err = errors.Join(err, c.remove(context.WithoutCancel(ctx))) }()
	failed, err := c.start(ctx, int(size), cmd.Root().ErrWriter)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(failed, cancel)
	if err := c.present(ctx, out, jobs); err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	fmt.Fprintln(out, "\nStopping the tasks and removing the cluster.")
	return nil
}

// start returns a context that ends if a node fails.
func (c *devCluster) start(ctx context.Context, size int, logs io.Writer) (running context.Context, err error) {
	c.dir, err = os.MkdirTemp("", "caravan-")
	if err != nil {
		return nil, err
	}
	err = errors.Join(os.Chmod(c.dir, 0o711), os.WriteFile(filepath.Join(c.dir, "cluster.key"), []byte(cluster.NewKey()), 0o600))
	if err != nil {
		return nil, err
	}
	running, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.running, running = errgroup.WithContext(running)
	log := slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: slog.LevelWarn}))
	var join []string
	for number := 1; number <= size; number++ {
		cfg := config.Loopback(c.dir, number, size, join)
		n, err := openNode(cfg, log.With("node", cfg.Name))
		if err != nil {
			return nil, err
		}
		c.nodes = append(c.nodes, n)
		c.running.Go(func() error { return n.run(running) })
		join = []string{c.nodes[0].GossipAddr().String()}
	}
	return running, nil
}

// present runs the jobs, and says how to reach them and the cluster.
func (c *devCluster) present(ctx context.Context, out io.Writer, jobs []*model.Job) error {
	first := c.nodes[0]
	for _, n := range c.nodes {
		if err := n.AwaitNodes(ctx, len(c.nodes)); err != nil {
			return err
		}
	}
	for _, job := range jobs {
		if err := runJob(ctx, out, first, job); err != nil {
			return err
		}
	}
	program := "agent"
	if _, err := os.Stat("cmd/agent"); err == nil {
		program = "go run ./cmd/agent"
	}
	_, err := fmt.Fprintf(out, "The cluster is up. In another terminal:\n\n  export NOMAD_ADDR=unix://%s\n  %s status\n  %[2]s ui\n\nCtrl-C removes it.\n",
		filepath.Join(first.Config().DataDir, api.SocketName), program)
	return err
}

// remove leaves no process, mount or file of the cluster behind.
func (c *devCluster) remove(ctx context.Context) (err error) {
	if len(c.nodes) > 0 {
		c.windDown(ctx)
	}
	if c.stop != nil {
		c.stop()
		err = c.running.Wait()
	}
	for _, n := range c.nodes {
		err = errors.Join(err, n.Discard(ctx))
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}

// windDown ends the jobs as an operator would. What that leaves is killed afterwards, so errors do not matter.
func (c *devCluster) windDown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, windDownTimeout)
	defer cancel()
	first := c.nodes[0]
	for _, job := range store.Get(first.Store(), (*store.View).Jobs) {
		_, _ = first.Jobs().Do(ctx, steward.Request{Job: job.Key, Stop: &steward.Stop{NoDelay: true}})
	}
	for _, n := range c.nodes {
		_ = n.Store().Until(ctx, func(v *store.View) bool {
			return !slices.ContainsFunc(v.Reports(n.ID()), (*model.Report).Live)
		}, store.KindReport.Topic())
		_, _ = n.GC().Collect(ctx, gc.Request{})
	}
}
