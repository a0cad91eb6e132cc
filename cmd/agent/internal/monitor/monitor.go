// Package monitor follows a change to its outcome, by blocking queries, and reports it as it happens.
package monitor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// The exit codes of a change that was accepted, but did not work out.
const (
	ExitFailed   = 1
	ExitUnplaced = 2
)

// maxFollowed is the most allocs that are reported one by one. Each change fetches them all, so for more the
// cost would grow with their square, and the lines would be of no use to a reader.
const maxFollowed = 50

// Flags adds to a command's own flags those that [Eval] honours.
func Flags(flags ...cli.Flag) []cli.Flag {
	return append(flags, verb.Bool("detach", "return at once, and do not follow the outcome"), verb.Verbose())
}

// Eval follows an evaluation, and then its deployment if it has one, unless the user gave -detach.
func Eval(ctx context.Context, c *verb.Call, id string) error { return follow(ctx, c, id, true) }

// Placement is like [Eval], but does not go on to the deployment.
func Placement(ctx context.Context, c *verb.Call, id string) error { return follow(ctx, c, id, false) }

// Detached reports whether the user does not want to wait, and if so prints the evaluation's ID.
func Detached(c *verb.Call, evalID string) bool {
	if c.Bool("detach") && evalID != "" {
		c.Out.Printf("Evaluation ID: %s\n", evalID)
	}
	return c.Bool("detach")
}

func follow(ctx context.Context, c *verb.Call, id string, toDeployment bool) error {
	if Detached(c, id) || id == "" {
		return nil
	}
	eval, err := client.Of(c.API.Evaluations().Info, id).Until(ctx, func(e *nomad.Evaluation) bool {
		return e.Status != nomad.EvalStatusPending
	})
	switch {
	case err != nil:
		return err
	case eval.Status == nomad.EvalStatusFailed:
		return fmt.Errorf("evaluation %s failed: %s", c.ID(id), eval.StatusDescription)
	case len(eval.FailedTGAllocs) == 0 && eval.DeploymentID != "" && toDeployment:
		return Deployment(ctx, c, eval.DeploymentID, eval.CreateIndex)
	}
	placed, err := c.API.AllocsOf(client.OfEval, id).Get(ctx)
	if err != nil {
		return err
	}
	printPlaced(c, placed)
	if len(eval.FailedTGAllocs) == 0 {
		return nil
	}
	view.Unplaced(c.Out, eval.FailedTGAllocs, view.Held(eval)...)
	c.Out.Printf("That work waits, and starts by itself when it can. To see what it needs: %s\n", c.API.JobCommand("why", eval.JobID))
	return verb.Exit(ExitUnplaced)
}

func printPlaced(c *verb.Call, placed []*wire.AllocStub) {
	if len(placed) > maxFollowed {
		say(c, "%s placed", screen.Count(len(placed), "alloc"))
		return
	}
	view.SortAllocs(placed)
	for _, a := range placed {
		sayOf(c, a, screen.Plain.Paint("placed"), "")
	}
}

// Stopped waits until none of a job's allocs is known to run.
func Stopped(ctx context.Context, c *verb.Call, jobID string) error {
	tracker := NewTracker(c)
	last, err := c.API.AllocsOf(client.OfJob, jobID).Until(ctx, func(allocs []*wire.AllocStub) bool {
		if len(allocs) <= maxFollowed {
			tracker.Changes(allocs)
		}
		return !slices.ContainsFunc(allocs, client.Live)
	})
	if err != nil {
		return err
	}
	silent := map[string]bool{}
	for _, a := range last {
		if a.ReportAge > 0 && (a.ClientStatus == nomad.AllocClientStatusLost || a.ClientStatus == nomad.AllocClientStatusUnknown) {
			silent[a.NodeName] = true
		}
	}
	// A purge takes the allocs off that list at once, while their tasks are still ending.
	remnants, err := client.At[[]wire.Remnant](c.API, wire.Path(wire.RemnantsPath, jobID)).Until(ctx, func(left []wire.Remnant) bool {
		return !slices.ContainsFunc(left, func(r wire.Remnant) bool { return r.Liveness != wire.Unreachable })
	})
	if err != nil && !client.IsNotFound(err) { // an agent of release 0.1.0 cannot tell
		return err
	}
	for _, remnant := range remnants {
		silent[remnant.NodeName] = true
	}
	if len(silent) > 0 {
		c.Err.Warn("what cannot be reached may run the job until it hears of this: " + strings.Join(screen.Keys(silent), ", "))
	}
	return nil
}
