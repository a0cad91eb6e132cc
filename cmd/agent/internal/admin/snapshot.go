package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// SnapshotCommand returns "agent snapshot".
func SnapshotCommand() *cli.Command {
	return verb.Group("snapshot", "Back up jobs, variables and tokens",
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
	snapshot, err := c.API.Raw().Response(wire.SnapshotPath, client.Query(ctx))
	if err != nil {
		return err
	}
	defer snapshot.Close()
	size, err := replaceFile(c.Arg(0), snapshot)
	if err != nil {
		return fmt.Errorf("saving %s: %w", c.Arg(0), err)
	}
	c.Out.Printf("Saved %s (%s)\n", c.Arg(0), screen.Bytes(size))
	return nil
}

// replaceFile writes a file that only its owner can read. A failure leaves yesterday's backup as it was.
func replaceFile(path string, contents io.Reader) (int64, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return 0, errors.New("that is not an ordinary file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	size, err := io.Copy(file, contents)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	return size, os.Rename(file.Name(), path)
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
