package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/model"
)

// placementPatience is how long a step may go without a successor before the agent is asked whether it can have one.
const placementPatience = 3 * time.Second

// Moved follows a move until each step has an alloc that runs, or cannot get one. Before lists the job's allocs as
// they were when the move was ordered.
func Moved(ctx context.Context, c *verb.Call, jobID string, steps []wire.MoveStep, before []*wire.AllocStub) error {
	tracker := NewTracker(c)
	tracker.Changes(before)
	earlier := map[string]*wire.AllocStub{}
	for _, a := range before {
		earlier[a.ID] = a
	}
	var failures error
	query, began := client.Query(ctx), time.Now()
	for query.WaitTime = placementPatience; len(steps) > 0; {
		allocs, meta, err := c.API.AllocsOf(client.OfJob, jobID)(query)
		if err != nil {
			return err
		}
		query.WaitIndex = max(meta.LastIndex, 1)
		tracker.All(allocs)
		var open, unplaced []wire.MoveStep
		for _, step := range steps {
			next := successor(step, allocs, earlier)
			switch {
			case next == nil:
				open, unplaced = append(open, step), append(unplaced, step)
			case next.ClientStatus == nomad.AllocClientStatusRunning && next.Waiting == nil:
				c.Out.Printf("%s runs on node %s\n", step.Name, next.NodeName)
			case client.Live(next):
				open = append(open, step)
			default:
				failures = errors.Join(failures, moveFailure(c, next))
			}
		}
		steps = open
		if len(open) > 0 && len(unplaced) == len(open) && time.Since(began) >= placementPatience {
			if err := checkPlaceable(ctx, c, jobID, unplaced); err != nil {
				return cmp.Or(failures, err)
			}
		}
	}
	return failures
}

// successor returns the latest alloc that may carry a step out, or nil. One from before the move may too, if it was
// waiting for its data: it may be fetching that already, or be let go on without.
func successor(step wire.MoveStep, allocs []*wire.AllocStub, earlier map[string]*wire.AllocStub) (next *wire.AllocStub) {
	for _, a := range allocs {
		was := earlier[a.ID]
		mayGoOn := was == nil || client.Live(was) && was.Waiting != nil && (a.Cause == "" || a.Cause == model.CauseNoData)
		if a.Name == step.Name && mayGoOn && (next == nil || a.CreateIndex > next.CreateIndex) {
			next = a
		}
	}
	return next
}

func moveFailure(c *verb.Call, a *wire.AllocStub) error {
	if a.Waiting != nil && a.Waiting.Failed {
		return fmt.Errorf("%s did not move to node %s: %s", a.Name, a.NodeName, a.Waiting.Reason)
	}
	return fmt.Errorf("%s does not run on node %s (%s); see `%s`",
		a.Name, a.NodeName, cmp.Or(string(a.Cause), a.ClientStatus), c.API.JobCommand("why", a.JobID))
}

// checkPlaceable returns an error if nothing is about to place some steps.
func checkPlaceable(ctx context.Context, c *verb.Call, jobID string, steps []wire.MoveStep) error {
	job, err := client.Of(c.API.Jobs().Info, jobID).Get(ctx)
	if err != nil {
		return err
	}
	if job.Stop != nil && *job.Stop {
		return fmt.Errorf("job %q has been stopped; the move waits for its next start", jobID)
	}
	why, err := client.At[*wire.Why](c.API, wire.Path(wire.WhyPath, jobID)).Get(ctx)
	if err != nil {
		return err
	}
	for _, u := range why.Unplaced {
		if slices.ContainsFunc(steps, func(step wire.MoveStep) bool { return step.Group == u.Group }) {
			c.Out.Printf("The move waits, and goes ahead by itself when it can: %s. See: %s\n",
				cmp.Or(u.Held, "no node can take the work"), c.API.JobCommand("why", jobID))
			return verb.Exit(ExitUnplaced)
		}
	}
	return nil
}

// progressEvery is the least time between two lines about one transfer.
const progressEvery = 2 * time.Second

// dataSighting is what was last said about an alloc's wait for its data.
type dataSighting struct {
	text string
	at   time.Time
}

// observeData says how far an alloc's data has come, on its way to the alloc or away from it. It returns what has been said.
func (t *Tracker) observeData(a *wire.AllocStub, all []*wire.AllocStub, said dataSighting, tell bool) dataSighting {
	wait, what := a.Waiting, "waits for its data"
	// A successor that is in the list speaks for itself.
	if a.Successor != nil && !slices.ContainsFunc(all, func(other *wire.AllocStub) bool { return other.ID == a.NextAllocation }) {
		wait, what = a.Successor, "its successor on "+a.Successor.Node+" waits for the data"
	}
	if wait == nil {
		return dataSighting{}
	}
	now, state := dataSighting{text: wait.Reason + view.Progress(wait.Transfer), at: time.Now()}, screen.Plain.Paint(what)
	if now.text == said.text || wait.Transfer != nil && !wait.Transfer.Final && now.at.Sub(said.at) < progressEvery {
		return said
	}
	if wait.Failed {
		state = screen.Red.Paint("its data did not reach " + wait.Node)
	}
	if tell {
		sayOf(t.call, a, state, now.text)
	}
	return now
}
