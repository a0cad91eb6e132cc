package monitor

import (
	"cmp"
	"context"
	"fmt"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// Deployment follows a deployment until it ends, or a task has met an error that trying again would not help. It
// returns an exit code unless the deployment is successful. It reports on the allocs of one that has ended already
// too, unless that was by the index known, and so is no news.
func Deployment(ctx context.Context, c *verb.Call, id string, known uint64) error {
	read := client.Of(c.API.Deployments().Info, id)
	d, err := read.Get(ctx)
	if err != nil {
		return err
	}
	summary, counts := client.Of(c.API.Jobs().Summary, d.JobID), newProgress(c)
	lookout := lookout{allocs: c.API.AllocsOf(client.OfDeployment, id)}
	wait := func() error {
		return during(ctx, summary, newProgress(c).queues, func() (err error) {
			d, err = read.Until(ctx, func(d *nomad.Deployment) bool { return counts.report(d) || lookout.givesUp(ctx, d) })
			return cmp.Or(err, lookout.err)
		})
	}
	switch {
	case counts.report(d) && d.ModifyIndex <= known:
	case desired(d) > maxFollowed:
		err = wait()
	default:
		tracker := NewTracker(c)
		err = during(ctx, lookout.allocs, tracker.All, wait)
	}
	if err != nil {
		return err
	}
	if d.Status == nomad.DeploymentStatusSuccessful {
		say(c, "deployment %s of version %d %s", c.ID(id), d.JobVersion, screen.State(d.Status))
		return nil
	}
	if ended(d) {
		say(c, "deployment %s of version %d %s: %s", c.ID(id), d.JobVersion, screen.Red.Paint(d.Status), d.StatusDescription)
	} else {
		say(c, "version %d %s: %s", d.JobVersion, screen.Red.Paint("cannot start"), lookout.found)
		c.Out.Printf("Its deployment goes on until its progress deadline. Run a corrected job, or end it now: agent deployment fail %s\n", c.ID(id))
	}
	c.Out.Printf("For the cause: %s\n", c.API.JobCommand("why", d.JobID))
	return verb.Exit(ExitFailed)
}

// lookout watches a deployment's allocs for an error that trying again would not help.
type lookout struct {
	allocs    client.Reader[[]*wire.AllocStub]
	unhealthy int    // the count at the last look
	found     string // says which task met which error
	err       error
}

// givesUp reports whether there is no use in waiting. It reads the allocs only when more of them are unhealthy.
func (l *lookout) givesUp(ctx context.Context, d *nomad.Deployment) bool {
	before := l.unhealthy
	l.unhealthy = 0
	for _, g := range d.TaskGroups {
		l.unhealthy += g.UnhealthyAllocs
	}
	if l.unhealthy == before {
		return false
	}
	var allocs []*wire.AllocStub
	allocs, l.err = l.allocs.Get(ctx)
	for _, a := range allocs {
		if a.NextAllocation != "" {
			continue // its successor may fare better on another node
		}
		for task, state := range a.TaskStates {
			for _, event := range state.Events {
				if event.Details[wire.Unrecoverable] != "" {
					l.found = fmt.Sprintf("task %s on %s: %s", task, a.NodeName, view.EventText(event))
				}
			}
		}
	}
	return l.found != "" || l.err != nil
}

func ended(d *nomad.Deployment) bool {
	return d.Status == nomad.DeploymentStatusSuccessful || d.Status == nomad.DeploymentStatusFailed ||
		d.Status == nomad.DeploymentStatusCancelled
}

func desired(d *nomad.Deployment) (total int) {
	for _, g := range d.TaskGroups {
		total += g.DesiredTotal
	}
	return total
}

// progress reports a deployment's counts whenever they change.
type progress struct {
	call *verb.Call
	said map[string]string // the latest line on each subject
}

func newProgress(c *verb.Call) progress { return progress{call: c, said: map[string]string{}} }

// queues explains a rollout that stalls because one of its later steps does not fit.
func (p progress) queues(summary *nomad.JobSummary) {
	for _, name := range screen.Keys(summary.Summary) {
		if queued := summary.Summary[name].Queued; queued > 0 {
			why := p.call.API.JobCommand("why", summary.JobID)
			p.update(fmt.Sprintf("group %q", name), screen.Count(queued, "alloc")+" not placed yet: "+why)
		}
	}
}

func (p progress) report(d *nomad.Deployment) (done bool) {
	if ended(d) {
		return true
	}
	id := p.call.ID(d.ID)
	state := d.StatusDescription
	switch {
	case d.Status == nomad.DeploymentStatusPaused:
		state += "; to go on: agent deployment resume " + id
	case awaitsPromotion(d):
		state += "; its canaries are healthy: agent deployment promote " + id
	}
	p.update("deployment "+id, state)
	for _, name := range screen.Keys(d.TaskGroups) {
		g := d.TaskGroups[name]
		p.update(fmt.Sprintf("group %q", name), fmt.Sprintf("%d of %d healthy%s", g.HealthyAllocs, g.DesiredTotal,
			screen.If(g.UnhealthyAllocs > 0, fmt.Sprintf(", %d unhealthy", g.UnhealthyAllocs))))
	}
	return false
}

func (p progress) update(subject, state string) {
	if p.said[subject] != state {
		p.said[subject] = state
		say(p.call, "%s: %s", subject, state)
	}
}

func awaitsPromotion(d *nomad.Deployment) (waits bool) {
	for _, g := range d.TaskGroups {
		if g.DesiredCanaries > 0 && !g.Promoted {
			if g.HealthyAllocs < g.DesiredCanaries {
				return false
			}
			waits = true
		}
	}
	return waits
}
