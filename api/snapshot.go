package api

import (
	"net/http"
	"time"

	"caravan/agent/snapshot"
	"caravan/api/internal/call"
	"caravan/api/wire"
	"caravan/cluster"
	"caravan/model"
)

// snapshotHandlers save and restore snapshots.
type snapshotHandlers struct{ *backend }

func (h snapshotHandlers) saveSnapshot(c *call.Call) error {
	c.SetIndex(h.index())
	stream, err := c.Stream(call.Binary)
	if err != nil {
		return err
	}
	return h.agent.SaveSnapshot(stream)
}

func (h snapshotHandlers) restoreSnapshot(c *call.Call) error {
	options := snapshot.Options{Overwrite: c.Flag("overwrite", false), DryRun: c.Flag("dry_run", false)}
	if err := c.Err(); err != nil {
		return err
	}
	keyring := h.agent.Keyring()
	if keys := c.Request.Header.Get(wire.SnapshotKeyHeader); keys != "" {
		var err error
		keyring, err = cluster.ParseKeyring(keys)
		if err != nil {
			return model.Invalid.Errorf("cannot use the snapshot's key: %v", err)
		}
	}
	// Whatever could be saved must be able to arrive, however long that takes. Only an admin gets here.
	http.NewResponseController(c.Writer).SetReadDeadline(time.Time{}) //nolint:errcheck // A relayed call has none.
	saved, err := snapshot.Read(c.Request.Body, keyring)
	if err != nil {
		return err
	}
	items, err := h.agent.Restore(c.Context(), saved, options)
	if err != nil {
		return err
	}
	reply := wire.Restored{Taken: saved.Taken, Items: make([]wire.RestoredItem, len(items))}
	counts := map[snapshot.Kind]*int{
		snapshot.Job: &reply.Jobs, snapshot.Variable: &reply.Variables, snapshot.Token: &reply.Tokens, snapshot.Namespace: &reply.Namespaces,
		snapshot.Share: &reply.Shares,
	}
	for i, item := range items {
		reply.Items[i] = wire.RestoredItem{
			Kind: string(item.Kind), Namespace: item.Namespace, Name: item.Name, Outcome: wire.RestoreOutcome(item.Outcome), Detail: item.Detail,
		}
		if item.Writes() {
			*counts[item.Kind]++
		}
	}
	return h.written(c, reply)
}
