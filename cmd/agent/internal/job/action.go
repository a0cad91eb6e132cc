package job

import (
	"context"
	"fmt"
	"slices"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/remote"
	"caravan/cmd/agent/internal/verb"
)

func actionCommand() *cli.Command {
	return verb.Verb{
		Name: "action", Args: "ACTION", Summary: "Run one of the actions that a job declares",
		Details:  "The exit code is the action's. The group and task need naming only if several have such an action.",
		Examples: []string{"job action -job shop migrate"},
		Flags: remote.Flags(
			&cli.StringFlag{Name: "job", Usage: "the job (required)", Required: true},
			verb.String("alloc", "run it in this alloc, not in any that runs"),
			verb.String("group", "run it in this group"),
			verb.String("task", "run it in this task")),
		Run: action,
	}.Command()
}

func action(ctx context.Context, c *verb.Call) error {
	job, err := c.API.FindJob(ctx, c.String("job"))
	if err != nil {
		return err
	}
	var alloc *wire.Alloc
	group := c.String("group")
	if c.IsSet("alloc") {
		alloc, err = c.API.FindAlloc(ctx, c.String("alloc"))
		if err != nil {
			return err
		}
		if alloc.JobID != *job.ID {
			return fmt.Errorf("alloc %s belongs to job %q", c.ID(alloc.ID), alloc.JobID)
		}
		group = alloc.TaskGroup
	}
	group, task, err := findAction(job, group, c.String("task"), c.Arg(0))
	if err != nil {
		return err
	}
	if alloc == nil {
		alloc, err = c.API.AllocOfJob(ctx, job, group)
		if err != nil {
			return err
		}
	}
	return remote.Run(ctx, c, alloc, func(s remote.Session) (int, error) {
		return c.API.Jobs().ActionExec(ctx, s.Alloc, *job.ID, task, s.TTY, nil, c.Arg(0),
			s.Stdin, s.Stdout, s.Stderr, s.Sizes, client.Query(ctx))
	})
}

// findAction returns the one task that declares an action, within the group and task if those are given.
func findAction(job *nomad.Job, inGroup, inTask, name string) (group, task string, err error) {
	var known []string
	for _, g := range job.TaskGroups {
		for _, t := range g.Tasks {
			if inGroup != "" && *g.Name != inGroup || inTask != "" && t.Name != inTask {
				continue
			}
			for _, a := range t.Actions {
				if a.Name == name && slices.Contains(known, name) {
					return "", "", fmt.Errorf("several tasks have an action %q: say which with -group and -task", name)
				}
				known = append(known, a.Name)
				if a.Name == name {
					group, task = *g.Name, t.Name
				}
			}
		}
	}
	return group, task, client.CheckName("action", name, known)
}
