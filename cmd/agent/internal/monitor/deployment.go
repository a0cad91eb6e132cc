package monitor

import (
	"context"
	"fmt"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// Deployment follows a deployment until it ends, and returns an exit code unless it is successful. It reports on the
// allocs of one that has ended already too, unless that was by the index known, and so is no news.
func Deployment(ctx context.Context, c *verb.Call, id string, known uint64) error {
	read := client.Of(c.API.Deployments().Info, id)
	d, err := read.Get(ctx)
	if err != nil {
		return err
	}
	summary, counts := client.Of(c.API.Jobs().Summary, d.JobID), newProgress(c)
	wait := func() error {
		return during(ctx, summary, newProgress(c).queues, func() (err error) {
			d, err = read.Until(ctx, counts.report)
			return err
		})
	}
	switch {
	case counts.report(d) && d.ModifyIndex <= known:
	case desired(d) > maxFollowed:
		err = wait()
	default:
		err = during(ctx, c.API.AllocsOf(client.OfDeployment, id), NewTracker(c).All, wait)
	}
	if err != nil {
		return err
	}
	if d.Status == nomad.DeploymentStatusSuccessful {
		say(c, "deployment %s of version %d %s", c.ID(id), d.JobVersion, screen.State(d.Status))
		return nil
	}
	say(c, "deployment %s of version %d %s: %s", c.ID(id), d.JobVersion, screen.Red.Paint(d.Status), d.StatusDescription)
	c.Out.Printf("For the cause: %s\n", c.API.JobCommand("why", d.JobID))
	return verb.Exit(ExitFailed)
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
