package gc

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"caravan/model"
)

// progressPeriod is how often a request that is still at work says how far it has come.
const progressPeriod = 500 * time.Millisecond

// Request asks for a collection now, whatever the thresholds.
type Request struct {
	// Alloc limits it to one alloc's folder. Otherwise it takes all that may go, the drivers' garbage too.
	Alloc  model.AllocID
	DryRun bool
	// Progress, if set, is called once the plan is known, and then twice a second while folders are deleted.
	Progress func(Result)
}

// Result is what a request has come to. The counts are of all that the node has deleted since it was made.
type Result struct {
	Items        []Item
	Backlog      int
	FilesDeleted int64
	BytesFreed   int64
}

// Collect carries out a request, and returns when the files are gone. If the context ends before that,
// the folders are deleted all the same. Run must be running.
func (c *Collector) Collect(ctx context.Context, request Request) (Result, error) {
	before := c.Status()
	if !request.DryRun {
		c.retry()
	}
	result, err := c.planRequest(request.Alloc)
	if err != nil {
		return Result{}, err
	}
	folders := result.Items
	var garbage []Garbage
	if request.Alloc == "" {
		garbage, err = c.garbage(ctx)
		c.tally.note(allDrivers, err) // a driver that is down is no reason to fail the rest
	}
	for _, g := range garbage {
		result.Items = append(result.Items, Item{Description: g.Description, Reason: Unused, Bytes: g.Bytes})
	}
	if request.DryRun {
		return result, nil
	}

	report := func() {
		now := c.Status()
		result.Backlog = now.Backlog
		result.FilesDeleted, result.BytesFreed = now.FilesDeleted-before.FilesDeleted, now.BytesFreed-before.BytesFreed
		if request.Progress != nil {
			request.Progress(result)
		}
	}
	c.discard(folders)
	report()
	errs := []error{c.await(ctx, request.Alloc, report)}
	for _, g := range garbage {
		errs = append(errs, c.collectGarbage(ctx, g, Requested))
	}
	report()
	return result, errors.Join(errs...)
}

func (c *Collector) planRequest(only model.AllocID) (Result, error) {
	o, err := c.observe()
	if err != nil {
		return Result{}, err
	}
	if only != "" {
		o.Folders = slices.DeleteFunc(o.Folders, func(f Folder) bool { return f.ID != only })
		switch standing := c.node.Alloc(only).Standing; {
		case standing == Live:
			return Result{}, model.Conflict.Errorf("alloc %s has not ended: stop it first", model.Short(only))
		case standing == HoldsData:
			return Result{}, model.Conflict.Errorf("the folder of alloc %s still holds data", model.Short(only))
		case standing == Orphan && len(o.Folders) == 0:
			return Result{}, model.NotFound.Errorf("this node has no alloc %s", model.Short(only))
		}
	}
	o.Forced = true
	return Result{Items: Plan(*c.config.Load(), o)}, nil
}

// await waits for the deletion of one alloc's folder, or of all, and returns what could not be deleted.
func (c *Collector) await(ctx context.Context, only model.AllocID, report func()) error {
	ticker := time.NewTicker(progressPeriod)
	defer ticker.Stop()
	for name, d := range c.trash.deletions() {
		for waiting := only == "" || name == string(only); waiting; {
			select {
			case <-d.done:
				waiting = false
			case <-ticker.C:
				report()
			case <-ctx.Done():
				return ctx.Err()
			case <-c.stopped:
				return model.Unavailable.Errorf("the agent is stopping; it deletes the rest when it starts again")
			}
		}
	}
	return errors.Join(c.tally.errors(func(path string) bool {
		return path != allDrivers && (only == "" || filepath.Base(path) == string(only))
	})...)
}
