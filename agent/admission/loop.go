package admission

import (
	"context"
	"net/netip"
	"time"

	"caravan/cluster"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// Run looks after the node's allocs until ctx ends, and leaves their tasks running.
func (ad *Admission) Run(ctx context.Context) error {
	defer ad.background.Wait()
	defer ad.Store.Watch(ad.noteChange, store.KindPlacement.Topic(), store.KindReport.Topic(), store.KindJob.Topic(),
		store.KindVersion.Topic(), store.KindStewardship.Topic())()
	ad.spawn = func(work func(context.Context)) { ad.background.Go(func() { work(ctx) }) }
	ad.Store.Write(func(tx *store.Tx) { ad.step(tx, started{}) })
	close(ad.adopted)
	ad.spawn(ad.awaitSync)
	ad.spawn(ad.listTasks)
	for {
		select {
		case e := <-ad.events:
			ad.turn(e)
		case <-ad.recordChanged:
			ad.turn(nil)
		case turned := <-ad.turns:
			ad.turn(nil)
			close(turned)
		case <-ctx.Done():
			return nil
		}
	}
}

// noteChange is called by the store, in the middle of a write.
func (ad *Admission) noteChange(_ *store.View, change store.Change) {
	report, _ := change.New.(*model.Report)
	switch {
	case change.Kind != store.KindPlacement && change.Kind != store.KindReport:
		ad.changes.jobs[change.Job] = true
	case change.Node != ad.Node, change.Own && report != nil && report.Live():
		return
	default:
		ad.changes.allocs = append(ad.changes.allocs, change.Alloc)
	}
	ad.recordChanged.Ring()
}

// turn hands the machine the changes to the records, and then an event, if there is one. Ports are probed between
// writes: a probe is several system calls, and every reader of the store would wait for them.
func (ad *Admission) turn(e event) {
	free := map[netip.AddrPort]bool{}
	for {
		var probe []netip.AddrPort
		ad.Store.Write(func(tx *store.Tx) {
			if changes := ad.changes; len(changes.allocs)+len(changes.jobs) > 0 {
				ad.changes = recordsChanged{jobs: map[model.JobKey]bool{}}
				probe = ad.step(tx, changes)
			}
			if e != nil {
				probe = ad.step(tx, e)
			}
		})
		if len(probe) == 0 {
			return
		}
		for _, port := range probe {
			free[port] = ad.PortFree == nil || ad.PortFree(port)
		}
		e = portsProbed{free}
	}
}

// step gives the machine one event and does as it says, apart from the probes, which it returns.
func (ad *Admission) step(tx *store.Tx, e event) (probe []netip.AddrPort) {
	out := ad.machine.handle(e, tx.View, ad.Now())
	for _, report := range out.put {
		tx.Put(report)
	}
	for _, report := range out.deleted {
		tx.Delete(report)
	}
	var created []*runner
	for _, e := range out.effects {
		switch e := e.(type) {
		case startRunner:
			r := &runner{ad.Runners.NewRunner(e.alloc), make(chan struct{})}
			ad.runners[e.alloc.ID], created = r, append(created, r)
			if e.accepted {
				ad.Accepted()
			}
		case updateRunner:
			ad.runners[e.alloc.ID].Update(e.alloc)
		case stopRunner:
			ad.runners[e.alloc].Stop(e.stop)
		case giveTurn:
			ad.runners[e.alloc].GiveTurn(e.turn)
		case haltRunner:
			ad.runners[e.alloc].Halt()
		case dropRunner:
			delete(ad.runners, e.alloc)
		case removeTasks:
			ad.spawn(func(ctx context.Context) {
				if ad.Runners.RemoveTasks(ctx, e.alloc) == nil {
					ad.send(ctx, tasksRemoved(e))
				}
			})
		case wakeCollector:
			ad.Ended()
		}
	}
	for _, r := range created {
		ad.spawn(func(ctx context.Context) {
			defer close(r.done)
			r.Run(ctx) //nolint:errcheck // Its only error is that of ctx.
		})
	}
	return out.probe
}

func (ad *Admission) send(ctx context.Context, e event) {
	select {
	case ad.events <- e:
	case <-ctx.Done():
	}
}

// awaitSync tells the machine when the records can be trusted.
func (ad *Admission) awaitSync(ctx context.Context) {
	select {
	case <-ad.Cluster.Settled():
	case <-ctx.Done():
		return
	}
	changed := bell.New()
	defer ad.Store.Watch(func(*store.View, store.Change) { changed.Ring() },
		store.KindControl.Topic(), store.KindLiveness.Topic(), store.KindMember.Topic())()
	for ad.Rebuilding && !ad.hasHeardFromPeers() {
		ad.send(ctx, synced{partly: true})
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
	ad.send(ctx, synced{})
}

// hasHeardFromPeers reports whether the node has synced with a peer, or has none left that could tell it more.
func (ad *Admission) hasHeardFromPeers() bool {
	var heard, awaited bool
	ad.Cluster.Observe(func(standing *cluster.Standing, v *store.View) {
		for _, peer := range standing.Peers {
			node := v.Node(peer.ID)
			heard = heard || peer.Liveness == model.Reachable
			awaited = awaited || node == nil || !node.Control.Forgotten
		}
	})
	return heard || !awaited
}

// listAgainAfter is the pause after a driver has failed to list its tasks.
const listAgainAfter = 2 * time.Second

// listTasks tells the machine which tasks the drivers have: at the start, and whenever a driver has become usable.
func (ad *Admission) listTasks(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		allocs, err := ad.Runners.AllocsWithTasks(ctx)
		if ctx.Err() != nil {
			return
		}
		ad.send(ctx, tasksListed{allocs, err})
		var again <-chan time.Time
		if err != nil {
			again = time.After(listAgainAfter)
			if !failing {
				ad.Log.Error("cannot tell which tasks run on this node; trying again", "error", err)
			}
		}
		failing = err != nil
		select {
		case <-ad.driverChanged:
		case <-again:
		case <-ctx.Done():
		}
	}
}
