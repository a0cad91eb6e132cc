package client

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
)

// Alloc is the read of one alloc.
func (c *Client) Alloc(id string) Reader[*wire.Alloc] {
	return At[*wire.Alloc](c, "/v1/allocation/"+id)
}

// Owner is a kind of thing that has allocs.
type Owner string

// The owners.
const (
	OfJob        Owner = "job"
	OfNode       Owner = "node"
	OfDeployment Owner = "deployment"
	OfEval       Owner = "evaluation"
)

// AllocsOf is the read of the allocs of something.
func (c *Client) AllocsOf(kind Owner, id string) Reader[[]*wire.AllocStub] {
	if kind == OfDeployment {
		return At[[]*wire.AllocStub](c, "/v1/deployment/allocations/"+id)
	}
	return At[[]*wire.AllocStub](c, "/v1/"+string(kind)+"/"+url.PathEscape(id)+"/allocations")
}

// Live reports whether an alloc has yet to end, as far as anyone knows.
func Live(a *wire.AllocStub) bool {
	return a.ClientStatus == nomad.AllocClientStatusPending || a.ClientStatus == nomad.AllocClientStatusRunning
}

// Running reports whether an alloc runs, and is meant to go on.
func Running(a *wire.AllocStub) bool {
	return a.ClientStatus == nomad.AllocClientStatusRunning && a.DesiredStatus == nomad.AllocDesiredStatusRun
}

// Stopping reports whether an alloc has been told to end, and has not yet.
func Stopping(a *wire.AllocStub) bool {
	return Live(a) && a.DesiredStatus != nomad.AllocDesiredStatusRun
}

// AllocOfJob returns the latest running alloc of a job, or else its latest. An empty group means any.
func (c *Client) AllocOfJob(ctx context.Context, job *nomad.Job, group string) (*wire.Alloc, error) {
	allocs, err := c.AllocsOf(OfJob, *job.ID).Get(ctx)
	if err != nil {
		return nil, err
	}
	if group != "" {
		allocs = slices.DeleteFunc(allocs, func(a *wire.AllocStub) bool { return a.TaskGroup != group })
	}
	if slices.ContainsFunc(allocs, Running) {
		allocs = slices.DeleteFunc(allocs, func(a *wire.AllocStub) bool { return !Running(a) })
	}
	switch {
	case len(allocs) > 0:
		latest := slices.MaxFunc(allocs, func(a, b *wire.AllocStub) int { return cmp.Compare(a.CreateTime, b.CreateTime) })
		return c.Alloc(latest.ID).Get(ctx)
	case group != "":
		return nil, fmt.Errorf("job %q has no alloc of a group %q", *job.ID, group)
	default:
		return nil, fmt.Errorf("job %q has no allocs", *job.ID)
	}
}

// StopAlloc stops an alloc so that it is replaced, and returns the ID of the evaluation.
func (c *Client) StopAlloc(ctx context.Context, id string, noShutdownDelay bool) (string, error) {
	q := Query(ctx)
	q.Params["no_shutdown_delay"] = strconv.FormatBool(noShutdownDelay)
	reply, err := c.Allocations().Stop(&nomad.Allocation{ID: id}, q)
	return reply.EvalID, err
}
