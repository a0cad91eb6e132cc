package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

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

const (
	// maxOpenTasks bounds the connections that reading a job's logs holds open: two for each task.
	maxOpenTasks = 100
	// followPatience is how long a followed log is waited for, in case its next line is older than another's.
	followPatience = 300 * time.Millisecond
)

func logsCommand() *cli.Command {
	return verb.Verb{
		Name: "logs", Args: "JOB", Summary: "Print the output of all of a job's allocs, in order of time",
		Details: `For each place in a group, the latest alloc is shown, with both of its streams. With -f, allocs that start
later are picked up too. For a periodic or parameterized job, its latest launch is shown. With -since or
-until, so is every alloc and launch that ran in that time.`,
		Examples:  []string{"job logs web", "job logs -f -n 20 -task app web", "job logs -since 1d -timestamps backup"},
		Exclusive: [][]string{{"f", "until"}},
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

// jobLogs prints the logs of one job.
type jobLogs struct {
	*verb.Call

	chosen map[string][]string
	period tail.Period
	opened map[taskLog]bool
	failed atomic.Bool
}

func printLogs(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	period, err := tail.PeriodOf(c)
	if err != nil {
		return err
	}
	jobs, err := jobsToRead(ctx, c, job, period)
	if err != nil {
		return err
	}
	l := &jobLogs{Call: c, period: period, opened: map[taskLog]bool{}}
	l.chosen, err = chooseTasks(c, jobs[0])
	if err != nil {
		return err
	}
	if c.Bool("f") {
		return l.follow(ctx, *jobs[0].ID)
	}
	var found []taskLog
	for _, job := range slices.Backward(jobs) {
		allocs, err := allocsOf(ctx, c, job)
		if err != nil {
			return err
		}
		found = append(found, l.started(allocs)...)
	}
	if len(found) == 0 {
		what := cmp.Or(screen.If(period.IsSet(), "ran in that time"), "has started")
		return fmt.Errorf("no task of job %q %s: see `%s`", *job.ID, what, c.API.JobCommand("why", *job.ID))
	}
	return l.print(ctx, found)
}

// jobsToRead returns the job itself or, if that runs nothing itself, its launches: the latest, then any others that
// may have run in the period.
func jobsToRead(ctx context.Context, c *verb.Call, job *nomad.Job, period tail.Period) (jobs []*nomad.Job, err error) {
	if !job.IsPeriodic() && !job.IsParameterized() {
		return []*nomad.Job{job}, nil
	}
	children, err := launches(ctx, c, job)
	if err != nil {
		return nil, err
	}
	children = slices.DeleteFunc(children, func(child *nomad.JobListStub) bool { return !period.Overlaps(view.Time(child.SubmitTime), time.Time{}) })
	if len(children) == 0 {
		return nil, fmt.Errorf("job %q has launched nothing %s, or nothing that is still kept", *job.ID, cmp.Or(screen.If(period.IsSet(), "by then"), "yet"))
	}
	if !period.IsSet() || c.Bool("f") {
		children = children[:1]
		c.Err.Printf("The latest launch is %s\n", children[0].ID)
	}
	for _, stub := range children {
		child, err := c.API.FindJob(ctx, stub.ID)
		if err != nil {
			return nil, err
		}
		if !child.IsPeriodic() {
			jobs = append(jobs, child)
			continue
		}
		// A dispatch of a periodic job launches jobs in its turn.
		launched, err := jobsToRead(ctx, c, child, period)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, launched...)
	}
	return jobs, nil
}

// started returns the logs of the chosen tasks that ran in the period or, without one, that have started in the
// latest alloc of each place.
func (l *jobLogs) started(allocs []*wire.AllocStub) (found []taskLog) {
	view.SortAllocs(allocs)
	type place struct{ name, node string }
	shown := map[place]bool{}
	for _, a := range allocs {
		at := place{name: a.Name}
		if model.JobType(a.JobType).PerNode() { // its allocs all have the same name
			at.node = a.NodeID
		}
		if shown[at] && !client.Live(a) && !l.period.IsSet() {
			continue
		}
		for _, task := range l.chosen[a.TaskGroup] {
			// StartedAt is of the task's latest run, and its log has the earlier ones too.
			if state := a.TaskStates[task]; state != nil && !state.StartedAt.IsZero() && l.period.Overlaps(view.Time(a.CreateTime), state.FinishedAt) {
				label := fmt.Sprintf("%s %s/%s", l.ID(a.ID), strings.TrimPrefix(a.Name, a.JobID+"."), task)
				found, shown[at] = append(found, taskLog{a.ID, task, label}), true
			}
		}
	}
	return found
}

func (l *jobLogs) print(ctx context.Context, found []taskLog) error {
	if len(found) > maxOpenTasks {
		l.Err.Warn(fmt.Sprintf("lines are in order of time only among %d tasks at a time, of %d", maxOpenTasks, len(found)))
	}
	for some := range slices.Chunk(found, maxOpenTasks) {
		batches := make(chan []tail.Input, 1)
		batches <- l.open(some, tail.WindowOf(l.Call))
		close(batches)
		tail.Merge(ctx, batches, 0)
	}
	if l.failed.Load() {
		return cmp.Or(ctx.Err(), verb.Exit(1))
	}
	return ctx.Err()
}

func (l *jobLogs) follow(ctx context.Context, jobID string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	batches := make(chan []tail.Input, 1)
	go func() {
		window := tail.WindowOf(l.Call)
		_, err := l.API.AllocsOf(client.OfJob, jobID).Until(ctx, func(allocs []*wire.AllocStub) bool {
			found := l.started(allocs)
			if len(found) > maxOpenTasks {
				return true
			}
			select {
			case batches <- l.open(found, window):
			case <-ctx.Done():
			}
			window = tail.Window{Follow: true} // all that a later alloc writes is new
			return false
		})
		stop(cmp.Or(err, fmt.Errorf("at most %d tasks can be followed at once: choose some with -group or -task", maxOpenTasks)))
	}()
	tail.Merge(ctx, batches, followPatience)
	return context.Cause(ctx)
}

// open returns the chosen streams of those logs that are not being read already.
func (l *jobLogs) open(found []taskLog, window tail.Window) (inputs []tail.Input) {
	tones := []screen.Tone{screen.Cyan, screen.Green, screen.Yellow}
	for _, task := range found {
		if l.opened[task] {
			continue
		}
		for _, stream := range tail.Streams(l.Call, true) {
			inputs = append(inputs, l.input(task, stream, window, tones[len(l.opened)%len(tones)]))
		}
		l.opened[task] = true
	}
	return inputs
}

// input reads one stream. A node that does not answer costs a warning, not the output of the others.
func (l *jobLogs) input(task taskLog, stream logs.Stream, window tail.Window, tone screen.Tone) tail.Input {
	label := tone.Paint(task.label + cmp.Or(screen.If(stream == logs.Stderr, " !"), " |"))
	log := tail.Log{API: l.API, Alloc: task.alloc, Task: task.task, Stream: stream, Period: l.period, NeedsTimes: l.Bool("timestamps")}
	return tail.Input{
		Read: func(ctx context.Context, emit func(tail.Line)) {
			if err := log.Lines(ctx, window, emit); err != nil && ctx.Err() == nil {
				l.failed.Store(true)
				l.Err.Warn(fmt.Sprintf("no %s of %s: %v", stream, task.label, l.API.Explain(err)))
			}
		},
		Print: func(line tail.Line) {
			stamp := ""
			if log.NeedsTimes {
				stamp = line.Stamp()
			}
			l.Out.Printf("%s%s %s\n", stamp, label, screen.Prose(line.Text))
		},
	}
}
