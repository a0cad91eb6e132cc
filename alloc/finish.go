package alloc

import (
	"context"
	"errors"
	"time"

	"caravan/drivers"
)

// A driver that cannot clean up does not keep an alloc from ending, once its processes are known to be gone.
// What it still holds is a stray, for the collector.
const (
	cleanupTries   = 3
	cleanupTimeout = 30 * time.Second
)

// finish stores the outcome, frees all that the alloc holds but its files, and only then says that it has ended.
func (r *Runner) finish(ctx context.Context) error {
	// If this fails, the note has the cause.
	if err := r.host.Sync(ctx, r.id); err != nil && ctx.Err() == nil {
		r.warn("cannot store the alloc's outcome", err)
	}
	if r.report.Cause == "" || ctx.Err() != nil {
		return ctx.Err() // halted
	}

	for _, t := range r.tasks {
		r.release(ctx, t)
	}
	if r.sandbox != nil && r.sandbox.maker != nil {
		r.cleanUp(ctx, cleanupTries, "cannot remove the alloc's network", func(ctx context.Context) error {
			return r.sandbox.maker.DestroySandbox(ctx, r.id)
		})
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.storage != nil {
		r.host.CloseStorage(r.id, r.report.Cause)
	}
	r.now = time.Now()
	r.report.Ended = r.now
	r.publish()
	return nil
}

func (r *Runner) release(ctx context.Context, t *task) {
	tries := cleanupTries
	if t.unsure {
		tries = forever // only this call can tell that no process is left
	}
	if t.known {
		r.cleanUp(ctx, tries, "cannot clean up after task "+t.id.Name, func(ctx context.Context) error {
			if err := t.driver.Destroy(ctx, t.id); !errors.Is(err, drivers.ErrUnknownTask) {
				return err
			}
			return nil
		})
	}
	if needsKit(t.spec) {
		if err := r.dir.DropSecrets(t.id.Name); err != nil {
			r.warn("cannot remove the secrets of task "+t.id.Name, err)
		}
	}
}

func (r *Runner) cleanUp(ctx context.Context, tries int, failure string, step func(context.Context) error) {
	err := retry(ctx, tries, func() error {
		ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
		defer cancel()
		return step(ctx)
	})
	if err != nil && ctx.Err() == nil {
		r.warn(failure, err)
	}
}
