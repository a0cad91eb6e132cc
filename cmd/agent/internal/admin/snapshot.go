package admin

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cluster"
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
			Name: "restore", Args: "FILE", Summary: "Put a snapshot's jobs, variables and tokens into the cluster",
			Details: "It adds what the cluster lacks, and names what the cluster has otherwise. It deletes nothing, and " +
				"brings back no token that was revoked.",
			Examples: []string{"snapshot restore backup.snap", "snapshot restore -overwrite -dry-run backup.snap"},
			Flags: []cli.Flag{
				verb.Bool("overwrite", "also put back what has been changed or stopped since"),
				verb.Bool("dry-run", "show what would be restored, and change nothing"),
				keyFileFlag(),
			},
			Run: restore,
		}.Command(),
		verb.Verb{
			Name: "inspect", Args: "FILE", Summary: "List what a snapshot holds, and how the cluster differs",
			Examples: []string{"snapshot inspect backup.snap"},
			Flags:    verb.Reads(keyFileFlag()),
			Run:      inspect,
		}.Command())
}

// maxKeyFile is the size in bytes of the largest key file.
const maxKeyFile = 4 << 10

func keyFileFlag() cli.Flag {
	return verb.String("key-file", "a `FILE` with the key that the snapshot was saved under, if the cluster no longer has it")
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

// send has the agent restore the snapshot that the call names, or only compare it with the cluster.
func send(ctx context.Context, c *verb.Call, overwrite, dryRun bool) (restored wire.Restored, err error) {
	options := client.Write(ctx)
	if c.IsSet("key-file") {
		keys, err := c.Text(ctx, c.String("key-file"), maxKeyFile)
		if err != nil {
			return restored, err
		}
		line := strings.Join(strings.Fields(string(keys)), " ")
		if _, err := cluster.ParseKeyring(line); err != nil {
			return restored, fmt.Errorf("%s: %w", c.String("key-file"), err)
		}
		options.Headers = map[string]string{wire.SnapshotKeyHeader: line}
	}
	file, err := os.Open(c.Arg(0))
	if err != nil {
		return restored, err
	}
	defer file.Close()
	_, err = c.API.Raw().Write(fmt.Sprintf("%s?overwrite=%t&dry_run=%t", wire.SnapshotPath, overwrite, dryRun), file, &restored, options)
	return restored, err
}

func restore(ctx context.Context, c *verb.Call) error {
	restored, err := send(ctx, c, c.Bool("overwrite"), c.Bool("dry-run"))
	if err != nil {
		return err
	}
	done, outcome := "Restored", "Outcome"
	if c.Bool("dry-run") {
		done, outcome = "Would restore", "Would Be"
	}
	c.Out.Printf("%s %s, %s, %s and %s\n", done, screen.Count(restored.Jobs, "job"), screen.Count(restored.Variables, "variable"),
		screen.Count(restored.Tokens, "token"), screen.Count(restored.Namespaces, "namespace"))
	table, counts := c.Out.Table("Kind", "Namespace", "Name", outcome, "Detail"), map[wire.RestoreOutcome]int{}
	for _, item := range restored.Items {
		counts[item.Outcome]++
		// A token is named even when it is only added: a fresh cluster cannot know that it was revoked after the save.
		if item.Outcome != wire.RestoreSame && (item.Outcome != wire.RestoreAdded || c.Bool("dry-run") || item.Kind == "token") {
			table.Row(item.Kind, item.Namespace, item.Name, item.Outcome, item.Detail)
		}
	}
	table.PrintUnder("Details")
	if counts[wire.RestoreKept] > 0 {
		c.Out.Printf("\nWhat differs from the snapshot is kept as it is now. To put it back too, add -overwrite.\n")
	}
	if failed := counts[wire.RestoreFailed]; failed > 0 {
		return fmt.Errorf("%s cannot be restored", screen.Count(failed, "job"))
	}
	return nil
}

func inspect(ctx context.Context, c *verb.Call) error {
	compared, err := send(ctx, c, false, true)
	if err != nil {
		return err
	}
	states := map[wire.RestoreOutcome]string{
		wire.RestoreAdded: "missing", wire.RestoreSkipped: "missing", wire.RestoreSame: "the same", wire.RestoreKept: "different",
	}
	return c.Show(compared, func() {
		if !compared.Taken.IsZero() {
			c.Out.Printf("Saved %s\n\n", screen.When(compared.Taken))
		}
		table := c.Out.Table("Kind", "Namespace", "Name", "In This Cluster", "Detail")
		for _, item := range compared.Items {
			table.Row(item.Kind, item.Namespace, item.Name, states[item.Outcome], item.Detail)
		}
		table.PrintOr("It is empty")
	})
}
