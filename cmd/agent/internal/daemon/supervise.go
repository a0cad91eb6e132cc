package daemon

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"caravan/cmd/agent/internal/screen"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
	"caravan/systemd"
)

const (
	// statusGap is the least time between two looks at what the status line says.
	statusGap = time.Second
	// powerOffSlack is what a shutdown gets on top of max_kill_timeout, for the hand-over and shutdown delays.
	powerOffSlack = time.Minute
	// endingTime is ample for an agent to end once its tasks are seen to.
	endingTime = 10 * time.Second
)

// supervise keeps systemd informed until the process is signalled. If that is because the machine is shutting
// down, it then has the node hand over and stop its tasks. The node runs for as long as running does.
func (p *process) supervise(running, signalled context.Context) error {
	ctx, cancel := context.WithCancel(running)
	defer cancel()
	defer context.AfterFunc(signalled, cancel)()
	if err := p.inform(ctx); err != nil || running.Err() != nil {
		return err
	}

	off, err := systemd.ShuttingDown(running)
	if err != nil {
		p.log.Warn("cannot tell a shutdown from a restart, so the tasks are left running", "error", err)
	}
	if !off {
		p.service.Stopping(endingTime)
		p.service.Status("stopped; its tasks go on")
		return nil
	}
	allowed := p.Config().Client.MaxKillTimeout.Value() + powerOffSlack
	p.service.Stopping(allowed + endingTime)
	p.service.Status("handing services over and stopping tasks")
	p.log.Info("the machine is shutting down: handing services over and stopping tasks")
	ctx, cancel = context.WithTimeout(running, allowed)
	defer cancel()
	p.PowerOff(ctx)
	return nil
}

// inform reports readiness, and then feeds the watchdog and keeps the status line true until ctx ends.
func (p *process) inform(ctx context.Context) error {
	select {
	case <-p.Ready():
		p.service.Ready()
	case <-ctx.Done():
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.service.FeedWatchdog(ctx, p.Alive) })
	group.Go(func() error { return p.showStatus(ctx) })
	return group.Wait()
}

func (p *process) showStatus(ctx context.Context) error {
	due := bell.New()
	defer p.Store().Watch(func(_ *store.View, change store.Change) {
		if change.Kind != store.KindReport || change.Node == p.ID() {
			due.Ring()
		}
	}, store.KindReport.Topic(), store.KindHealth.Topic(), store.KindLiveness.Topic(), store.KindNode.Topic(), store.KindControl.Topic())()
	for shown := ""; ; {
		if line := store.Get(p.Store(), func(v *store.View) string { return statusLine(v, p.ID()) }); line != shown {
			shown = line
			p.service.Status(line)
		}
		select {
		case <-time.After(statusGap):
		case <-ctx.Done():
		}
		select {
		case <-due:
		case <-ctx.Done():
			return nil
		}
	}
}

// statusLine sums a node up, as in "busy (the disk is 85% full); 12 allocs; 2 of 2 peers reachable".
func statusLine(v *store.View, id model.NodeID) string {
	allocs, peers, reachable := 0, 0, 0
	for _, report := range v.Reports(id) {
		if report.Live() {
			allocs++
		}
	}
	for _, peer := range v.Nodes() {
		if peer.ID != id && !peer.Control.Forgotten {
			peers++
			if peer.Liveness == model.Reachable {
				reachable++
			}
		}
	}
	health := v.Node(id).Health
	pressure := health.Pressure.String() + screen.If(health.Reason() != "", " ("+health.Reason()+")")
	return fmt.Sprintf("%s; %s; %d of %s reachable", pressure, screen.Count(allocs, "alloc"), reachable, screen.Count(peers, "peer"))
}
