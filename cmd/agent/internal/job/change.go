package job

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/rollout"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

func stopCommand() *cli.Command {
	return verb.Verb{
		Name: "stop", Args: "JOB...", Summary: "Stop jobs, and wait until their allocs have ended",
		Examples: []string{"job stop web", "job stop -purge web cache"},
		Flags: monitor.Flags(
			verb.Bool("purge", "also remove the job and its history"),
			verb.Bool("no-shutdown-delay", "skip shutdown_delay, at the cost of requests in flight"),
			verb.Yes()),
		Run: stop,
	}.Command()
}

func stop(ctx context.Context, c *verb.Call) error {
	jobs, err := findEach(ctx, c, "Stop")
	if err != nil {
		return err
	}
	for _, job := range jobs {
		c.API.Enter(*job.Namespace)
		options := &nomad.DeregisterOptions{Purge: c.Bool("purge"), NoShutdownDelay: c.Bool("no-shutdown-delay")}
		evalID, _, err := c.API.Jobs().DeregisterOpts(*job.ID, options, client.Write(ctx))
		if err != nil {
			return err
		}
		monitor.Detached(c, evalID)
	}
	if c.Bool("detach") {
		return nil
	}
	for _, job := range jobs {
		c.API.Enter(*job.Namespace)
		if err := monitor.Stopped(ctx, c, *job.ID); err != nil {
			return err
		}
		c.Out.Printf("Job %q%s is stopped%s\n", *job.ID, view.InNamespace(*job.Namespace), screen.If(c.Bool("purge"), " and purged"))
	}
	return nil
}

// findEach returns the jobs that the arguments name, so that a slip in the last changes none of them.
// It asks before it takes a prefix for a job.
func findEach(ctx context.Context, c *verb.Call, action string) (jobs []*nomad.Job, err error) {
	namespace := c.API.Namespace()
	for _, typed := range c.Args().Slice() {
		c.API.Enter(namespace)
		job, err := c.API.FindJob(ctx, typed)
		if err == nil && *job.ID != typed {
			err = c.Confirm(ctx, fmt.Sprintf("%s job %q?", action, *job.ID))
		}
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func startCommand() *cli.Command {
	return verb.Verb{
		Name: "start", Args: "JOB", Summary: "Start a stopped job again, as it last ran",
		Examples: []string{"job start web"},
		Flags:    monitor.Flags(),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			if !value(job.Stop) {
				return fmt.Errorf("job %q is not stopped", *job.ID)
			}
			return revert(ctx, c, job, *job.Version)
		}),
	}.Command()
}

func scaleCommand() *cli.Command {
	return verb.Verb{
		Name: "scale", Args: "JOB [GROUP] COUNT", Summary: "Change how many allocs a group has",
		Details:  "GROUP may be left out if the job has only one.",
		Examples: []string{"job scale web 5", "job scale shop workers 0"},
		Flags:    monitor.Flags(verb.Number("check-index", "scale only if the job is still at this index")),
		Run:      onJob(scale),
	}.Command()
}

func scale(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	typed := c.Arg(c.NArg() - 1)
	count, err := strconv.ParseInt(typed, 10, 32)
	if err != nil || count < 0 {
		return c.Misusef("the count must be a number from 0 up, not %q", typed)
	}
	groups := groupNames(job)
	group := groups[0]
	if c.NArg() == 3 {
		group = c.Arg(1)
	} else if len(groups) > 1 {
		return c.Misusef("say which group to scale: %s", strings.Join(groups, ", "))
	}
	if err := client.CheckName("group", group, groups); err != nil {
		return err
	}
	reply, _, err := c.API.Jobs().ScaleWithRequest(*job.ID, &nomad.ScalingRequest{
		Count: &count, Target: map[string]string{"Job": *job.ID, "Group": group},
		Message: "scaled from the command line", JobModifyIndex: c.Uint64("check-index"),
	}, client.Write(ctx))
	if err != nil {
		return err
	}
	c.Err.Warn(reply.Warnings)
	c.Out.Printf("Group %q of job %q has count %d\n", group, *job.ID, count)
	return monitor.Eval(ctx, c, reply.EvalID)
}

func groupNames(job *nomad.Job) (names []string) {
	for _, group := range job.TaskGroups {
		names = append(names, *group.Name)
	}
	return names
}

func rebalanceCommand() *cli.Command {
	return verb.Verb{
		Name: "rebalance", Args: "JOB", Summary: "Even a service out over the nodes",
		Details:  "Allocs move within the group's migrate budget, each new one healthy before an old one stops.",
		Examples: []string{"job rebalance web"},
		Flags:    monitor.Flags(),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			reply, err := client.Put[wire.RebalanceResponse](ctx, c.API, wire.Path(wire.RebalancePath, *job.ID), struct{}{})
			if err != nil {
				return err
			}
			c.Out.Printf("Job %q is being evened out. To see how far it is: %s\n", *job.ID, c.API.JobCommand("why", *job.ID))
			return monitor.Placement(ctx, c, string(reply.EvalID))
		}),
	}.Command()
}

func promoteCommand() *cli.Command {
	return verb.Verb{
		Name: "promote", Args: "JOB", Summary: "Promote the canaries of a job's latest deployment",
		Examples: []string{"job promote web"},
		Flags:    rollout.PromoteFlags(),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			latest, err := latestDeployment(ctx, c, job)
			if err != nil {
				return err
			}
			return rollout.Promote(ctx, c, latest)
		}),
	}.Command()
}

func evalCommand() *cli.Command {
	return verb.Verb{
		Name: "eval", Args: "JOB", Summary: "Reconcile a job now",
		Examples: []string{"job eval -force-reschedule web"},
		Flags:    monitor.Flags(verb.Bool("force-reschedule", "replace failed allocs, whatever their reschedule policy says")),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			options := nomad.EvalOptions{ForceReschedule: c.Bool("force-reschedule")}
			evalID, _, err := c.API.Jobs().EvaluateWithOpts(*job.ID, options, client.Write(ctx))
			if err != nil {
				return err
			}
			c.Out.Printf("Job %q is evaluated by %s\n", *job.ID, c.ID(evalID))
			return monitor.Placement(ctx, c, evalID)
		}),
	}.Command()
}
