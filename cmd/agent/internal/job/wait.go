package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/tail"
	"caravan/cmd/agent/internal/verb"
)

func waitFlag() cli.Flag {
	return verb.Bool("wait", "print the output of the batch work until it ends, and exit with 0 only if it succeeded")
}

var errNoResults = errors.New("the agent's release does not tell a job's result: upgrade it")

func resultOf(c *verb.Call, jobID string) client.Reader[*wire.Result] {
	return func(q *nomad.QueryOptions) (*wire.Result, *nomad.QueryMeta, error) {
		summary, meta, err := client.At[wire.JobSummary](c.API, wire.Path("/v1/job/{id}/summary", jobID))(q)
		if err == nil && summary.Result == nil {
			err = errNoResults
		}
		return summary.Result, meta, err
	}
}

// followBatch follows a batch job that has just been submitted or launched, as far as the flags ask.
func followBatch(ctx context.Context, c *verb.Call, jobID, evalID string) error {
	if c.Bool("wait") {
		return awaitResult(ctx, c, jobID)
	}
	if err := monitor.Eval(ctx, c, evalID); err != nil || c.Bool("detach") {
		return err
	}
	result, err := resultOf(c, jobID).Get(ctx)
	switch {
	case client.IsNotFound(err) || errors.Is(err, errNoResults): // it was accepted, and there is nothing to add
		return nil
	case err == nil && result.Waiting != "":
		c.Out.Printf("%s\n", result.Waiting)
	}
	return err
}

// awaitResult prints a batch job's output until its work is over, and returns an error unless all of it succeeded.
func awaitResult(ctx context.Context, c *verb.Call, jobID string) error {
	job, err := client.Of(c.API.Jobs().Info, jobID).Get(ctx)
	if err != nil {
		return err
	}
	first, err := resultOf(c, jobID).Get(ctx)
	if err != nil {
		return err
	}
	var printer sync.WaitGroup
	defer printer.Wait()
	printing, stopPrinting := context.WithCancel(ctx)
	defer stopPrinting()
	working, workIsOver := context.WithCancel(printing)
	defer workIsOver()
	printer.Go(func() { newRunOutput(c, job, first.Since).print(printing, working) })

	waiting := ""
	result, err := resultOf(c, jobID).Until(ctx, func(r *wire.Result) bool {
		if r.Waiting != waiting && r.Waiting != "" {
			c.Err.Printf("%s\n", r.Waiting)
		}
		waiting = r.Waiting
		return r.Over || r.Stuck || r.Since != first.Since
	})
	why := c.API.JobCommand("why", jobID)
	switch {
	case err != nil:
		return err
	case result.Since != first.Since:
		return fmt.Errorf("job %q was changed or started again meanwhile, so this run has no result", jobID)
	case !result.Over:
		return verb.ExitError{Code: monitor.ExitUnplaced, Err: fmt.Errorf("job %q cannot go on, and stays queued: see `%s`", jobID, why)}
	}
	workIsOver()
	printer.Wait()
	if !result.Ready {
		return fmt.Errorf("job %q %s: see `%s`", jobID, result.Reason, why)
	}
	c.Out.Printf("Job %q has succeeded\n", jobID)
	return ctx.Err()
}

// runOutput prints what each task of a job's current run writes, from its first byte to its last.
type runOutput struct {
	logs   *jobLogs
	allocs client.Reader[[]*wire.AllocStub]
	since  uint64

	batches chan []tail.Input
	// turns has an entry for each open stream. One beyond the limit is printed when another has ended.
	turns chan struct{}
	// lost is done, for each alloc, once its node is gone. Its streams would never end.
	lost map[string]lostSignal
}

type lostSignal struct {
	context.Context

	raise context.CancelFunc
}

func newRunOutput(c *verb.Call, job *nomad.Job, since uint64) *runOutput {
	tasks := map[string][]string{}
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.LogConfig == nil || !value(task.LogConfig.Disabled) {
				tasks[*group.Name] = append(tasks[*group.Name], task.Name)
			}
		}
	}
	return &runOutput{
		logs: &jobLogs{Call: c, chosen: tasks, opened: map[taskLog]bool{}}, allocs: c.API.AllocsOf(client.OfJob, *job.ID), since: since,
		batches: make(chan []tail.Input), turns: make(chan struct{}, 2*maxOpenTasks), lost: map[string]lostSignal{},
	}
}

// print returns when ctx ends or, once the work is over, when all its output is printed. Output that cannot be had
// costs a warning, and does not change the result.
func (o *runOutput) print(ctx, working context.Context) {
	var merging sync.WaitGroup
	defer merging.Wait()
	merging.Go(func() { tail.Merge(ctx, o.batches, followPatience) })
	defer close(o.batches)

	_, _ = o.allocs.Until(working, func(allocs []*wire.AllocStub) bool { o.open(ctx, allocs); return false })
	<-working.Done() // if the query broke before that, what it has missed is printed now
	allocs, err := o.allocs.Get(ctx)
	if err != nil && ctx.Err() == nil {
		o.logs.Err.Warn(fmt.Sprintf("some output may be missing: %v", o.logs.API.Explain(err)))
	}
	o.open(ctx, allocs)
}

// open begins to print the logs that are not being printed yet.
func (o *runOutput) open(ctx context.Context, allocs []*wire.AllocStub) {
	var inputs []tail.Input
	for _, a := range slices.DeleteFunc(allocs, func(a *wire.AllocStub) bool { return a.JobVersion < o.since }) {
		lost, known := o.lost[a.ID]
		if !known {
			lost.Context, lost.raise = context.WithCancel(ctx)
			o.lost[a.ID] = lost
		}
		if a.ReportAge > 0 && a.ClientStatus == nomad.AllocClientStatusLost {
			lost.raise()
		}
		// One alloc at a time, since an attempt that has been retried already is to be printed too.
		for _, input := range o.logs.open(o.logs.started([]*wire.AllocStub{a}), tail.Window{Follow: true}) {
			inputs = append(inputs, tail.Input{Print: input.Print, Read: func(_ context.Context, emit func(tail.Line)) {
				o.turns <- struct{}{}
				defer func() { <-o.turns }()
				input.Read(lost, emit)
			}})
		}
	}
	select {
	case o.batches <- inputs:
	case <-ctx.Done():
	}
}
