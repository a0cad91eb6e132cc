package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/tail"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/drivers/logs"
	"caravan/model"
)

// maxFollowedTasks bounds the connections that following a job's logs holds open: two for each task.
const maxFollowedTasks = 100

func logsCommand() *cli.Command {
	return verb.Verb{
		Name: "logs", Args: "JOB", Summary: "Print the output of all of a job's allocs, each line labelled",
		Details: `For each place in a group, the latest alloc is shown, with both of its streams. With -f, allocs that start
later are picked up too. For a periodic or parameterized job, its latest launch is shown.`,
		Examples: []string{"job logs web", "job logs -f -n 20 -task app web"},
		Flags: tail.LogFlags(
			verb.Strings("group", "show only this group"),
			verb.Strings("task", "show only this task")),
		Run: onJob(printLogs),
	}.Command()
}

// chooseTasks returns, by group, the tasks that -group and -task select.
func chooseTasks(c *verb.Call, job *nomad.Job) (map[string][]string, error) {
	selects := func(flag, name string) bool { return !c.IsSet(flag) || slices.Contains(c.StringSlice(flag), name) }
	chosen := map[string][]string{}
	known := map[string][]string{"group": groupNames(job)}
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if selects("group", *group.Name) {
				known["task"] = append(known["task"], task.Name)
			}
			if selects("group", *group.Name) && selects("task", task.Name) {
				chosen[*group.Name] = append(chosen[*group.Name], task.Name)
			}
		}
	}
	for _, flag := range []string{"group", "task"} {
		for _, name := range c.StringSlice(flag) {
			if err := client.CheckName(flag, name, known[flag]); err != nil {
				return nil, err
			}
		}
	}
	return chosen, nil
}

// taskLog is the output of one task of one alloc.
type taskLog struct {
	alloc, task, label string
}

// startedLogs returns the logs of the chosen tasks that have started, in the latest alloc of each place.
func startedLogs(c *verb.Call, allocs []*wire.AllocStub, chosen map[string][]string) (found []taskLog) {
	view.SortAllocs(allocs)
	type place struct{ name, node string }
	shown := map[place]bool{}
	for _, a := range allocs {
		at := place{name: a.Name}
		if model.JobType(a.JobType).PerNode() { // its allocs all have the same name
			at.node = a.NodeID
		}
		if shown[at] && !client.Live(a) {
			continue
		}
		for _, task := range chosen[a.TaskGroup] {
			if state := a.TaskStates[task]; state != nil && !state.StartedAt.IsZero() {
				label := fmt.Sprintf("%s %s/%s", c.ID(a.ID), strings.TrimPrefix(a.Name, a.JobID+"."), task)
				found, shown[at] = append(found, taskLog{a.ID, task, label}), true
			}
		}
	}
	return found
}

// latestLogs is printLogs for a job that runs nothing itself.
func latestLogs(ctx context.Context, c *verb.Call, parent *nomad.Job) error {
	children, err := launches(ctx, c, parent)
	if err != nil {
		return err
	}
	if len(children) == 0 {
		return fmt.Errorf("job %q has launched nothing yet, or nothing that is still kept", *parent.ID)
	}
	latest, err := c.API.FindJob(ctx, children[0].ID)
	if err != nil {
		return err
	}
	c.Err.Printf("The latest launch is %s\n", *latest.ID)
	return printLogs(ctx, c, latest)
}

func printLogs(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	if job.IsPeriodic() || job.IsParameterized() {
		return latestLogs(ctx, c, job)
	}
	chosen, err := chooseTasks(c, job)
	if err != nil {
		return err
	}
	if c.Bool("f") {
		return followLogs(ctx, c, job, chosen)
	}
	allocs, err := allocsOf(ctx, c, job)
	if err != nil {
		return err
	}
	found := startedLogs(c, allocs, chosen)
	if len(found) == 0 {
		return fmt.Errorf("no task of job %q has started: see `%s`", *job.ID, c.API.JobCommand("why", *job.ID))
	}
	code := 0
	for i, log := range found {
		for _, stream := range tail.Streams(c, true) {
			if !log.print(ctx, c, stream, tail.WindowOf(c), i) {
				code = 1
			}
		}
	}
	return cmp.Or(ctx.Err(), verb.Exit(code))
}

func followLogs(ctx context.Context, c *verb.Call, job *nomad.Job, chosen map[string][]string) error {
	ctx, cancel := context.WithCancel(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	defer cancel()

	window, followed := tail.WindowOf(c), map[taskLog]bool{}
	_, err := c.API.AllocsOf(client.OfJob, *job.ID).Until(ctx, func(allocs []*wire.AllocStub) bool {
		found := startedLogs(c, allocs, chosen)
		if len(found) > maxFollowedTasks {
			return true
		}
		for _, log := range found {
			if followed[log] {
				continue
			}
			followed[log] = true
			for _, stream := range tail.Streams(c, true) {
				window, number := window, len(followed)
				streams.Go(func() { log.print(ctx, c, stream, window, number) })
			}
		}
		window = tail.Window{Follow: true} // all that a later alloc writes is new
		return false
	})
	return cmp.Or(err, fmt.Errorf("at most %d tasks can be followed at once: choose some with -group or -task", maxFollowedTasks))
}

// print prints one stream. A node that does not answer costs a warning, not the output of the others.
func (l taskLog) print(ctx context.Context, c *verb.Call, stream logs.Stream, window tail.Window, number int) (ok bool) {
	tones := []screen.Tone{screen.Cyan, screen.Green, screen.Yellow}
	mark := "|"
	if stream == logs.Stderr {
		mark = "!"
	}
	label := tones[number%len(tones)].Paint(l.label + " " + mark)
	lines := tail.NewLines(func(line string) { c.Out.Printf("%s %s\n", label, screen.Prose(line)) })
	err := window.Copy(ctx, lines, tail.Log(c.API, l.alloc, l.task, stream))
	lines.Flush()
	if err != nil && ctx.Err() == nil {
		c.Err.Warn(fmt.Sprintf("no %s of %s: %v", stream, l.label, c.API.Explain(err)))
	}
	return err == nil
}
