package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"caravan/agent/steward"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

const (
	// submitsAtOnce is how many jobs may share a commit.
	submitsAtOnce = 32
	// valuesInWrite keeps a large restore from holding the store's lock for long, and each push small.
	valuesInWrite = 256
)

// Target is the cluster that a snapshot is restored into.
type Target struct {
	Store *store.Store
	// Write makes a change, and waits until it is durable.
	Write func(context.Context, func(*store.Tx) error) error
	// Do has a job's steward carry out a request.
	Do func(context.Context, steward.Request) (steward.Receipt, error)
}

// Options says how far a restore goes. By default it adds what the cluster lacks.
type Options struct {
	// Overwrite also puts back what the cluster has otherwise.
	Overwrite bool
	// DryRun changes nothing, and tells what would become of each thing.
	DryRun bool
}

type restorer struct {
	Target
	comparison

	dryRun bool
	items  []Item
}

// Restore puts the snapshot into a cluster, and returns what became of each thing, in order. The snapshot's values
// become the cluster's, so it cannot be used again.
func (s *Snapshot) Restore(ctx context.Context, target Target, options Options) ([]Item, error) {
	taken, _ := target.Store.Have()
	own := s.Origin != store.Dot{} && taken.Covers(s.Origin)
	r := &restorer{Target: target, comparison: comparison{options.Overwrite, s, own}, dryRun: options.DryRun}
	// Each step may rest on those before: templates read variables, and a child needs its parent.
	for _, step := range []func() error{
		func() error { return r.restoreRevocations(ctx) },
		func() error { return restoreValues(ctx, r, s.Tokens, r.token) },
		func() error { return restoreValues(ctx, r, s.Namespaces, r.namespace) },
		func() error { return restoreValues(ctx, r, s.Variables, r.variable) },
		func() error { return restoreValues(ctx, r, s.Shares, r.share) },
		func() error { return restoreValues(ctx, r, s.Receivers, r.receiver) },
		func() error { return restoreValues(ctx, r, s.Scheduler, r.schedulerConfig) },
		func() error { return r.restoreJobs(ctx, func(job *model.Job) bool { return job.Parent == "" }) },
		func() error { return r.restoreJobs(ctx, func(job *model.Job) bool { return job.Parent != "" }) },
	} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("%w; restoring again goes on from there", err)
		}
	}
	slices.SortFunc(r.items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return r.items, nil
}

// restoreRevocations keeps a still older snapshot from reviving those tokens on a fresh cluster.
func (r *restorer) restoreRevocations(ctx context.Context) error {
	if r.dryRun {
		return nil
	}
	return r.Write(ctx, func(tx *store.Tx) error {
		for _, revocation := range r.saved.Revocations {
			if !tx.Revoked(revocation.Token) {
				tx.RevokeToken(&model.Token{ID: revocation.Token})
			}
		}
		return nil
	})
}

func restoreValues[V store.Value](ctx context.Context, r *restorer, saved []V, compare func(*store.View, V) Item) error {
	if r.dryRun {
		r.Store.Read(func(v *store.View) {
			for _, value := range saved {
				r.items = append(r.items, compare(v, value))
			}
		})
		return nil
	}
	for values := range slices.Chunk(saved, valuesInWrite) {
		err := r.Write(ctx, func(tx *store.Tx) error {
			for _, value := range values {
				item := compare(tx.View, value)
				if item.Writes() {
					tx.PutAsked(value)
				}
				r.items = append(r.items, item)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreJobs goes on past a job that is refused, but begins no more once the cluster has failed to answer.
func (r *restorer) restoreJobs(ctx context.Context, wanted func(*model.Job) bool) error {
	jobs := slices.DeleteFunc(slices.Clone(r.saved.Jobs), func(job *model.Job) bool { return !wanted(job) })
	items := make([]Item, len(jobs))
	submits, failed := errgroup.WithContext(ctx)
	submits.SetLimit(submitsAtOnce)
	for i, job := range jobs {
		if failed.Err() != nil {
			break
		}
		submits.Go(func() (err error) {
			items[i], err = r.restoreJob(ctx, job)
			return err
		})
	}
	err := cmp.Or(submits.Wait(), ctx.Err())
	r.items = append(r.items, items...)
	return err
}

func (r *restorer) restoreJob(ctx context.Context, saved *model.Job) (Item, error) {
	var item Item
	var submit *steward.Submit
	var err error
	r.Store.Read(func(v *store.View) {
		item = r.job(v, saved)
		if item.Writes() {
			submit, err = submitOf(v, saved)
		}
	})
	if submit != nil && !r.dryRun {
		_, err = r.Do(ctx, steward.Request{Job: saved.Key, Submit: submit})
	}
	if fault, ok := errors.AsType[*model.Fault](err); ok && (fault.Kind == model.Invalid || fault.Kind == model.Conflict) {
		return item.with(Failed, err.Error()), nil
	} else if err != nil {
		return item, fmt.Errorf("job %s: %w", saved.Key, err)
	}
	return item, nil
}

// submitOf returns the request that makes a saved job the next version. It fails if the job changes meanwhile.
func submitOf(v *store.View, saved *model.Job) (*steward.Submit, error) {
	job, live := *saved, v.Job(saved.Key)
	submit := &steward.Submit{Job: &job, CheckIndex: new(model.Index(0)), ResetCounts: true}
	if live == nil {
		return submit, nil
	}
	if err := scheduler.CheckUpdate(live, saved); err != nil {
		return nil, err
	}
	submit.CheckIndex = &live.CreateIndex
	if saved.Finished != nil {
		job.Version, job.Finished = v.Versions(saved.Key)[0].Version+1, new(*saved.Finished)
		job.Finished.Run = scheduler.RunAfter(live, &job)
	}
	return submit, nil
}
