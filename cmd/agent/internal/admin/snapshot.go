package admin

import (
	"context"
	"fmt"
	"os"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/internal/durable"
)

// SnapshotCommand returns "agent snapshot".
func SnapshotCommand() *cli.Command {
	return verb.ClusterGroup("snapshot", "Back up jobs, variables and tokens",
		verb.Verb{
			Name: "save", Args: "FILE", Summary: "Write a snapshot, encrypted under the cluster key",
			Details:  "Keep the cluster key too: without it the snapshot cannot be read.",
			Examples: []string{"snapshot save backup.snap"},
			Run:      save,
		}.Command(),
		verb.Verb{
			Name: "restore", Args: "FILE", Summary: "Put a snapshot into a cluster that has the same key",
			Examples: []string{"snapshot restore backup.snap"},
			Run:      restore,
		}.Command())
}

func save(ctx context.Context, c *verb.Call) error {
	if info, err := os.Stat(c.Arg(0)); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("saving %s: that is not an ordinary file", c.Arg(0))
	}
	snapshot, err := c.API.Raw().Response(wire.SnapshotPath, client.Query(ctx))
	if err != nil {
		return err
	}
	defer snapshot.Close()
	size, err := durable.Replace(c.Arg(0), snapshot, 0o600)
	if err != nil {
		return fmt.Errorf("saving %s: %w", c.Arg(0), err)
	}
	c.Out.Printf("Saved %s (%s)\n", c.Arg(0), screen.Bytes(size))
	return nil
}

func restore(ctx context.Context, c *verb.Call) error {
	file, err := os.Open(c.Arg(0))
	if err != nil {
		return err
	}
	defer file.Close()
	restored, err := client.Put[wire.Restored](ctx, c.API, wire.SnapshotPath, file)
	if err != nil {
		return err
	}
	c.Out.Printf("Restored %s, %s, %s and %s\n", screen.Count(restored.Jobs, "job"), screen.Count(restored.Variables, "variable"),
		screen.Count(restored.Tokens, "token"), screen.Count(restored.Namespaces, "namespace"))
	return nil
}
