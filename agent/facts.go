package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"caravan/cluster"
	"caravan/health"
	"caravan/internal/retry"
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

// waitReasons is what a job's work waits for, other than room.
type waitReasons struct{ majority, data bool }

func waitReasonsOf(ledger *model.Ledger) waitReasons {
	held := waitReasons{majority: ledger.TickHeld != ""}
	for _, short := range ledger.Waiting {
		held.majority = held.majority || short.Held != "" && !short.ForData && short.Gate == ""
		held.data = held.data || short.ForData
	}
	return held
}

// reportFacts tells the health monitor what the agent knows and the machine does not.
func (a *Agent) reportFacts(ctx context.Context) error {
	held := map[model.JobKey]waitReasons{} // guarded by the store's lock
	noteHeld := func(v *store.View, key model.JobKey) {
		now := waitReasonsOf(v.Ledger(key))
		if now != held[key] {
			a.factsChanged()
		}
		if now != (waitReasons{}) {
			held[key] = now
		} else {
			delete(held, key)
		}
	}
	defer a.store.Watch(func(v *store.View, change store.Change) { noteHeld(v, change.Job) }, store.KindLedger.Topic())()
	defer a.store.Watch(a.noteControl, store.KindControl.Topic())()
	a.store.Read(func(v *store.View) {
		for _, job := range v.Jobs() {
			noteHeld(v, job.Key)
		}
	})

	for {
		facts := a.localFacts()
		a.cluster.Observe(func(standing *cluster.Standing, v *store.View) {
			peerFacts(&facts, standing, v, a.Now())
			for _, key := range slices.SortedStableFunc(maps.Keys(held), model.JobKey.Compare) {
				if held[key].majority {
					facts.Held = append(facts.Held, key.String())
				}
				if held[key].data {
					facts.HeldForData = append(facts.HeldForData, key.String())
				}
			}
		})
		a.monitor.Report(func(f *health.Facts) {
			facts.GCBehind, facts.GCBacklog = f.GCBehind, f.GCBacklog // which the collector reports itself
			facts.DiskUsers = f.DiskUsers
			*f = facts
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
		if retry.Sleep(ctx, factsGap) != nil {
			return nil
		}
	}
}

func (a *Agent) localFacts() health.Facts {
	facts := health.Facts{QueuedStarts: a.runners.Queued(), GCProblems: a.collector.Status().Problems}
	statuses := a.state().Drivers
	for _, name := range slices.Sorted(maps.Keys(statuses)) {
		status := statuses[name]
		if status.Detected && !status.Healthy {
			facts.UnhealthyDrivers = append(facts.UnhealthyDrivers, fmt.Sprintf("%s: %s", name, status.Description))
		}
		if status.Attributes["driver."+string(name)+".limits"] == "none" {
			facts.LimitsOff = status.Description
		}
	}
	if damage := a.store.Damage(); damage != "" {
		facts.SetAside = append(facts.SetAside, damage)
	}
	if count := a.store.Unreadable(); count > 0 {
		facts.SetAside = append(facts.SetAside, fmt.Sprintf("%d unreadable records", count))
	}
	for _, key := range slices.SortedStableFunc(slices.Values(a.steward.Crashed()), model.JobKey.Compare) {
		facts.SetAside = append(facts.SetAside, "job "+key.String())
	}
	if err := a.data.Unreadable(); err != nil {
		facts.DataUnreadable, _, _ = strings.Cut(err.Error(), "\n") // the log has the others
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
