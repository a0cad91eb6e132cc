// Package rollout holds the commands of "agent deployment" and "agent eval", which show and steer what
// follows from a change to a job.
package rollout

import (
	"context"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// DeploymentCommand returns "agent deployment".
func DeploymentCommand() *cli.Command {
	return verb.Group("deployment", "Watch and steer rollouts",
		verb.Verb{
			Name: "list", Summary: "List the deployments",
			Examples: []string{"deployment list"},
			Flags:    verb.Lists(),
			Run:      listDeployments,
		}.Command(),
		verb.Verb{
			Name: "status", Args: "DEPLOYMENT", Summary: "Show a deployment",
			Examples: []string{"deployment status -monitor 4f1c"},
			Flags: verb.Reads(
				verb.Bool("monitor", "follow it to its end, and exit with 1 unless it is successful"),
				&cli.DurationFlag{Name: "wait", Usage: "show each change within this long, as is done anyway: nothing is polled"}),
			Exclusive: [][]string{{"monitor", "json", "t"}},
			Run:       DeploymentStatus,
		}.Command(),
		verb.Verb{
			Name: "promote", Args: "DEPLOYMENT", Summary: "Promote a deployment's canaries, so that the rest roll out",
			Examples: []string{"deployment promote 4f1c"},
			Flags:    PromoteFlags(),
			Run:      onDeployment(Promote),
		}.Command(),
		verb.Verb{
			Name: "pause", Args: "DEPLOYMENT", Summary: "Hold a deployment where it is",
			Examples: []string{"deployment pause 4f1c"},
			Flags:    []cli.Flag{verb.Verbose()},
			Run:      onDeployment(pause),
		}.Command(),
		verb.Verb{
			Name: "resume", Args: "DEPLOYMENT", Summary: "Let a paused deployment go on",
			Examples: []string{"deployment resume 4f1c"},
			Flags:    monitor.Flags(),
			Run:      onDeployment(resume),
		}.Command(),
		verb.Verb{
			Name: "fail", Args: "DEPLOYMENT", Summary: "End a deployment as failed, which rolls back under auto_revert",
			Examples: []string{"deployment fail 4f1c"},
			Flags:    monitor.Flags(),
			Run:      onDeployment(fail),
		}.Command())
}

func onDeployment(run func(context.Context, *verb.Call, *nomad.Deployment) error) func(context.Context, *verb.Call) error {
	return func(ctx context.Context, c *verb.Call) error {
		deployment, err := c.API.FindDeployment(ctx, c.Arg(0))
		if err != nil {
			return err
		}
		return run(ctx, c, deployment)
	}
}

func listDeployments(ctx context.Context, c *verb.Call) error {
	deployments, err := verb.List(ctx, c, c.API.Deployments().List)
	if err != nil {
		return err
	}
	return c.Show(deployments, func() { view.Deployments(c, deployments) })
}

// DeploymentStatus shows the deployment that the first argument names.
func DeploymentStatus(ctx context.Context, c *verb.Call) error {
	return onDeployment(showDeployment)(ctx, c)
}

func showDeployment(ctx context.Context, c *verb.Call, d *nomad.Deployment) error {
	switch {
	case c.Bool("monitor"):
		return monitor.Deployment(ctx, c, d.ID, d.ModifyIndex)
	case c.WantsData():
		return c.Data(d)
	}
	allocs, err := c.API.AllocsOf(client.OfDeployment, d.ID).Get(ctx)
	if err != nil {
		return err
	}
	view.Deployment(c, d)
	view.Allocs(c, allocs).PrintUnder("Allocs")
	return nil
}

// PromoteFlags returns the flags that [Promote] honours.
func PromoteFlags() []cli.Flag {
	return monitor.Flags(verb.Strings("group", "promote only this group"))
}

// Promote promotes a deployment's canaries and, if no others still wait, follows it to its end.
func Promote(ctx context.Context, c *verb.Call, d *nomad.Deployment) (err error) {
	var reply *nomad.DeploymentUpdateResponse
	if c.IsSet("group") {
		reply, _, err = c.API.Deployments().PromoteGroups(d.ID, c.StringSlice("group"), client.Write(ctx))
	} else {
		reply, _, err = c.API.Deployments().PromoteAll(d.ID, client.Write(ctx))
	}
	if err != nil {
		return err
	}
	c.Out.Printf("Deployment %s is promoted\n", c.ID(d.ID))
	return followOn(ctx, c, d.ID, reply)
}

// followOn follows a deployment that was let go on, unless it will only wait for a person again.
func followOn(ctx context.Context, c *verb.Call, id string, reply *nomad.DeploymentUpdateResponse) error {
	if monitor.Detached(c, reply.EvalID) {
		return nil
	}
	d, err := client.Of(c.API.Deployments().Info, id).Get(ctx)
	if err != nil {
		return err
	}
	for name, g := range d.TaskGroups {
		if g.DesiredCanaries > 0 && !g.Promoted {
			c.Out.Printf("The canaries of group %q have yet to be promoted\n", name)
			return nil
		}
	}
	return monitor.Deployment(ctx, c, id, reply.EvalCreateIndex)
}

func pause(ctx context.Context, c *verb.Call, d *nomad.Deployment) error {
	if _, _, err := c.API.Deployments().Pause(d.ID, true, client.Write(ctx)); err != nil {
		return err
	}
	c.Out.Printf("Deployment %s is paused\n", c.ID(d.ID))
	return nil
}

func resume(ctx context.Context, c *verb.Call, d *nomad.Deployment) error {
	reply, _, err := c.API.Deployments().Pause(d.ID, false, client.Write(ctx))
	if err != nil {
		return err
	}
	c.Out.Printf("Deployment %s is resumed\n", c.ID(d.ID))
	return followOn(ctx, c, d.ID, reply)
}

func fail(ctx context.Context, c *verb.Call, d *nomad.Deployment) error {
	reply, _, err := c.API.Deployments().Fail(d.ID, client.Write(ctx))
	if err != nil {
		return err
	}
	c.Out.Printf("Deployment %s has failed\n", c.ID(d.ID))
	if reply.RevertedJobVersion != nil {
		c.Out.Printf("Job %q rolls back to version %d\n", d.JobID, *reply.RevertedJobVersion)
	}
	return monitor.Placement(ctx, c, reply.EvalID)
}
