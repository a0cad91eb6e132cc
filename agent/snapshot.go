package agent

import (
	"context"
	"io"
	"time"

	"caravan/agent/snapshot"
)

// catchUpPatience is how long a restore waits for what a slow peer holds.
const catchUpPatience = 5 * time.Second

// SaveSnapshot writes a snapshot, encrypted under the cluster key.
func (a *Agent) SaveSnapshot(w io.Writer) error {
	return snapshot.Take(a.store, a.Now()).Write(w, a.Keyring())
}

// Restore puts a snapshot into the cluster, and returns what became of each thing in it.
func (a *Agent) Restore(ctx context.Context, saved *snapshot.Snapshot, options snapshot.Options) ([]snapshot.Item, error) {
	select {
	case <-a.cluster.Settled():
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// A write that this node has yet to hear of would be taken for missing, and be overwritten unasked.
	catchingUp, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	a.cluster.CatchUp(catchingUp)
	return saved.Restore(ctx, snapshot.Target{Store: a.store, Write: a.Write, Do: a.steward.Do}, options)
}
