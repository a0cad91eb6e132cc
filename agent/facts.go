package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"caravan/cluster"
	"caravan/drivers"
	"caravan/health"
	"caravan/model"
	"caravan/store"
)

const (
	// factsGap is the least time between two looks at the facts.
	factsGap = 100 * time.Millisecond
	// skewEvery is how often clocks are compared with nothing else to prompt it: no event says that one was set.
	skewEvery = 30 * time.Second
)

func (a *Agent) factsChanged() { a.factsDue.Ring() }

// publishHealth tells the peers at once, ahead of other traffic and without waiting for the disk.
func (a *Agent) publishHealth(report *model.NodeHealth) {
	before := a.state().Health
	a.self.setHealth(report)
	if report.Pressure != before.Pressure || report.StoreFailing != before.StoreFailing {
		a.cluster.Express(context.Background(), report)
	}
	if report.Pressure != before.Pressure {
		a.log.Warn("this node is now "+report.Pressure.String(), "reason", report.Reason())
	}
	a.collector.Wake()
}

// reportFacts tells the health monitor what the agent knows and the machine does not.
func (a *Agent) reportFacts(ctx context.Context) error {
	held := map[model.JobKey]bool{} // guarded by the store's lock
	noteHeld := func(v *store.View, key model.JobKey) {
		ledger := v.Ledger(key)
		isHeld := ledger.TickHeld != "" || slices.ContainsFunc(ledger.Waiting, func(w model.Shortfall) bool { return w.Held != "" })
		if isHeld != held[key] {
			if held[key] = true; !isHeld {
				delete(held, key)
			}
			a.factsChanged()
		}
	}
	defer a.store.Watch(func(v *store.View, change store.Change) { noteHeld(v, change.Job) }, store.KindLedger.Topic())()
	defer a.store.Watch(a.noteControl, store.KindControl.Topic())()
	a.store.Write(func(tx *store.Tx) {
		for _, job := range tx.Jobs() {
			noteHeld(tx.View, job.Key)
		}
	})

	for {
		facts := a.localFacts()
		a.cluster.Observe(func(standing *cluster.Standing, v *store.View) {
			peerFacts(&facts, standing, v, a.Now())
			for _, key := range slices.SortedFunc(maps.Keys(held), model.JobKey.Compare) {
				facts.Held = append(facts.Held, key.String())
			}
		})
		a.monitor.Report(func(f *health.Facts) {
			f.QueuedStarts, f.UnhealthyDrivers, f.LimitsOff, f.SetAside = facts.QueuedStarts, facts.UnhealthyDrivers, facts.LimitsOff, facts.SetAside
			f.ClockSkew, f.Unreachable, f.WrongKey, f.Incompatible, f.Held = facts.ClockSkew, facts.Unreachable, facts.WrongKey, facts.Incompatible, facts.Held
		})
		var again <-chan time.Time
		if facts.QueuedStarts > 0 {
			a.factsChanged()
		} else if len(facts.ClockSkew) > 0 {
			again = time.After(skewEvery)
		}
		select {
		case <-a.factsDue:
		case <-again:
		case <-ctx.Done():
			return nil
		}
		select {
		case <-time.After(factsGap):
		case <-ctx.Done():
			return nil
		}
	}
}

// noteControl turns what operators do to this node into its events.
func (a *Agent) noteControl(_ *store.View, change store.Change) {
	a.factsChanged()
	was, _ := change.Old.(*model.NodeControl)
	is, _ := change.New.(*model.NodeControl)
	if change.Node != a.ID() || is == nil {
		return
	}
	if was == nil {
		was = new(model.NodeControl)
	}
	switch {
	case was.Drain == nil && is.Drain != nil:
		a.monitor.Event("Drain", "Node drain strategy set")
	case was.Drain != nil && is.Drain == nil && is.LastDrain != nil && is.LastDrain.Canceled:
		a.monitor.Event("Drain", "Node drain disabled")
	case was.Drain != nil && is.Drain == nil:
		a.monitor.Event("Drain", "Node drain complete")
	case !was.Ineligible && is.Ineligible:
		a.monitor.Event("Cluster", "Node marked as ineligible for scheduling")
	case was.Ineligible && !is.Ineligible:
		a.monitor.Event("Cluster", "Node marked as eligible for scheduling")
	}
}

func (a *Agent) localFacts() health.Facts {
	facts := health.Facts{QueuedStarts: a.runners.Queued()}
	statuses := a.state().Drivers
	for _, name := range slices.Sorted(maps.Keys(statuses)) {
		if status := statuses[name]; status.Detected && !status.Healthy {
			facts.UnhealthyDrivers = append(facts.UnhealthyDrivers, fmt.Sprintf("%s: %s", name, status.Description))
		}
	}
	if status := statuses[model.RawExec]; status.Attributes["driver.raw_exec.limits"] == "none" {
		facts.LimitsOff = status.Description
	}
	if damage := a.store.Damage(); damage != "" {
		facts.SetAside = append(facts.SetAside, damage)
	}
	if count := a.store.Unreadable(); count > 0 {
		facts.SetAside = append(facts.SetAside, fmt.Sprintf("%d unreadable records", count))
	}
	for _, key := range slices.SortedFunc(slices.Values(a.steward.Crashed()), model.JobKey.Compare) {
		facts.SetAside = append(facts.SetAside, "job "+key.String())
	}
	failures := a.JoinFailures()
	for _, address := range slices.Sorted(maps.Keys(failures)) {
		if errors.Is(failures[address], cluster.ErrForeignKey) {
			facts.WrongKey = append(facts.WrongKey, address)
		}
	}
	return facts
}

func peerFacts(facts *health.Facts, standing *cluster.Standing, v *store.View, now time.Time) {
	facts.ClockSkew = map[string]time.Duration{}
	for _, peer := range standing.Peers {
		switch node := v.Node(peer.ID); {
		case node != nil && node.Control.Forgotten:
		case peer.Incompatible:
			facts.Incompatible = append(facts.Incompatible, peer.Name)
		case peer.Liveness == model.Reachable:
			facts.ClockSkew[peer.Name] = peer.Clock(now).Round(0).Sub(now.Round(0))
		case peer.Liveness == model.Unreachable && node != nil:
			facts.Unreachable = append(facts.Unreachable, node.Name)
		}
	}
	slices.Sort(facts.Unreachable)
}

// watchDriver keeps a driver's status in the node's record.
func (a *Agent) watchDriver(ctx context.Context, name model.DriverName, driver drivers.Driver) error {
	// No driver has this status, so the first answer comes at once.
	status := model.DriverStatus{Description: "unknown"}
	for {
		var err error
		if status, err = driver.Status(ctx, status); err != nil {
			return err
		}
		a.self.edit(func(node *model.Node) {
			statuses := map[model.DriverName]model.DriverStatus{}
			maps.Copy(statuses, node.Drivers)
			statuses[name], node.Drivers = status, statuses
		})
		if a.factsChanged(); status.Healthy {
			a.admission.DriverChanged()
		}
	}
}
