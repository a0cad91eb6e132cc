package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"caravan/agent/steward"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// snapshotHeader opens a snapshot and names its format. The rest is sealed under the cluster key.
const snapshotHeader = "caravan snapshot 1\n"

// submitsAtOnce is how many jobs of a snapshot may share a commit.
const submitsAtOnce = 32

// snapshot is what people have put into a cluster. Allocs and nodes belong to the machines, and are left out.
type snapshot struct {
	Jobs       []*model.Job
	Variables  []*model.Variable
	Tokens     []*model.Token
	Namespaces []*model.Namespace
}

// Restored counts what a snapshot put into the cluster.
type Restored struct{ Jobs, Variables, Tokens, Namespaces int }

// Snapshot returns the current version of each job, and all variables, tokens and namespaces, encrypted.
func (a *Agent) Snapshot() []byte {
	var saved snapshot
	a.store.Read(func(v *store.View) {
		saved = snapshot{Variables: v.Variables(), Tokens: v.Tokens(), Namespaces: v.Namespaces()}
		for _, job := range v.Jobs() {
			if job.Parent != "" {
				continue
			}
			// Restored without its allocs, a batch job that has finished would run again.
			if scheduler.Status(job, v.Allocs(job.Key), v.Ledger(job.Key), v.Node, a.Now()) == scheduler.JobDead {
				job = new(*job)
				job.Stopped = true
			}
			saved.Jobs = append(saved.Jobs, job)
		}
	})
	return append([]byte(snapshotHeader), a.Keyring().Seal(a.store.Codec().Encode(&saved))...)
}

// Restore adds what a snapshot holds and the cluster lacks. What exists already is left as it is.
func (a *Agent) Restore(ctx context.Context, data []byte) (restored Restored, err error) {
	saved, err := a.openSnapshot(data)
	if err != nil {
		return restored, model.Invalid.Errorf("cannot read the snapshot: %v", err)
	}
	// Variables come first, since the jobs' templates read them.
	err = a.Write(ctx, func(tx *store.Tx) error {
		restored.Variables = putMissing(tx, saved.Variables, func(v *model.Variable) bool { return tx.Variable(v.Key) == nil })
		restored.Tokens = putMissing(tx, saved.Tokens, func(t *model.Token) bool { return tx.Token(t.Hash) == nil })
		restored.Namespaces = putMissing(tx, saved.Namespaces, func(n *model.Namespace) bool { return tx.Namespace(n.Name) == nil })
		return nil
	})
	if err != nil {
		return restored, err
	}
	restored.Jobs, err = a.submitMissing(ctx, saved.Jobs)
	return restored, err
}

// submitMissing submits the jobs that the cluster lacks, and counts them. It begins no more once one has failed.
func (a *Agent) submitMissing(ctx context.Context, jobs []*model.Job) (int, error) {
	var count atomic.Int64
	submits, failed := errgroup.WithContext(ctx)
	submits.SetLimit(submitsAtOnce)
	for _, job := range jobs {
		if failed.Err() != nil || store.Get(a.store, func(v *store.View) bool { return v.Job(job.Key) != nil }) {
			continue
		}
		submits.Go(func() error {
			submit := &steward.Submit{Job: job, CheckIndex: new(model.Index(0))}
			if _, err := a.steward.Do(ctx, steward.Request{Job: job.Key, Submit: submit}); err != nil {
				return fmt.Errorf("job %s: %w; restoring again goes on from there", job.Key, err)
			}
			count.Add(1)
			return nil
		})
	}
	err := cmp.Or(submits.Wait(), ctx.Err())
	return int(count.Load()), err
}

func (a *Agent) openSnapshot(data []byte) (*snapshot, error) {
	sealed, ok := bytes.CutPrefix(data, []byte(snapshotHeader))
	if !ok {
		return nil, errors.New("it is not one, or a later release made it")
	}
	plain, _, err := a.Keyring().Unseal(sealed)
	if err != nil {
		return nil, fmt.Errorf("it is damaged, or %w", err)
	}
	saved := new(snapshot)
	return saved, a.store.Codec().Decode(plain, saved)
}

func putMissing[V store.Value](tx *store.Tx, values []V, missing func(V) bool) (count int) {
	for _, value := range values {
		if missing(value) {
			tx.PutAsked(value)
			count++
		}
	}
	return count
}
