package admission

import (
	"cmp"
	"context"
	"slices"

	"caravan/model"
	"caravan/store"
)

func (ad *Admission) tenant(id model.AllocID) *tenant {
	ad.mu.Lock()
	defer ad.mu.Unlock()
	return ad.tenants[id]
}

// house counts an accepted alloc against the node.
func (ad *Admission) house(report *model.Report) *tenant {
	t := &tenant{job: report.Job, grant: report.Grant, report: report, done: make(chan struct{})}
	ad.usage = ad.usage.With(t.grant)
	if ad.byJob[t.job] == nil {
		ad.byJob[t.job] = map[model.AllocID]*tenant{}
	}
	ad.byJob[t.job][report.Alloc] = t
	ad.mu.Lock()
	defer ad.mu.Unlock()
	ad.tenants[report.Alloc] = t
	return t
}

// rebind moves the ports of a tenant that has no runner yet to the addresses that the node has now.
func (ad *Admission) rebind(tx *store.Tx, t *tenant) {
	report, networks := *t.report, tx.Node(ad.Node).HostNetworks
	report.Grant.Ports = slices.Clone(report.Grant.Ports)
	for i, port := range report.Grant.Ports {
		report.Grant.Ports[i].IP = cmp.Or(networks[port.HostNetwork], port.IP)
	}
	if !slices.Equal(report.Grant.Ports, t.grant.Ports) {
		ad.usage, t.grant = ad.usage.Without(t.grant).With(report.Grant), report.Grant
		ad.put(tx, t, report)
	}
}

// release frees what an alloc held, now that none of its processes is left.
func (ad *Admission) release(id model.AllocID) {
	t := ad.tenant(id)
	if t == nil {
		return
	}
	ad.usage = ad.usage.Without(t.grant)
	delete(ad.byJob[t.job], id)
	if len(ad.byJob[t.job]) == 0 {
		delete(ad.byJob, t.job)
	}
	ad.mu.Lock()
	defer ad.mu.Unlock()
	delete(ad.tenants, id)
}

func (ad *Admission) prepare(t *tenant, a *model.Alloc) {
	runner := ad.Runners.NewRunner(a)
	ad.mu.Lock()
	defer ad.mu.Unlock()
	t.runner, t.given = runner, a.Placement
}

func (ad *Admission) launch(ctx context.Context, t *tenant) {
	ad.running.Go(func() {
		defer close(t.done)
		t.runner.Run(ctx) //nolint:errcheck // Its only error is that of ctx.
	})
}

// Publish stores a runner's report.
func (ad *Admission) Publish(report *model.Report) {
	ad.Store.Write(func(tx *store.Tx) {
		t := ad.tenant(report.Alloc)
		if t == nil {
			return
		}
		if report.Cause == "" {
			// An order to stop has been taken up, and the runner has yet to hear of it.
			report.Cause = t.report.Cause
		}
		if !report.Live() {
			if held := tx.Stewardship(report.Job); held != nil && !ad.mayHaveEndedBefore(t) {
				report.EndedIn = held.Term
			}
			ad.post(func(in *inbox) { in.released = append(in.released, report.Alloc) })
		}
		ad.put(tx, t, *report)
	})
}

// mayHaveEndedBefore reports whether an earlier run of the agent may have told some steward of an alloc's end, and
// crashed before that was on disk. Nobody knows in which term.
func (ad *Admission) mayHaveEndedBefore(t *tenant) bool {
	runner := ad.Runner(t.report.Alloc)
	return t.inherited && (runner == nil || !runner.HasWatched())
}

func (ad *Admission) put(tx *store.Tx, t *tenant, report model.Report) {
	t.report = &report
	tx.Put(t.report)
}
