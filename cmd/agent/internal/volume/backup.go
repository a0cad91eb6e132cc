package volume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/internal/durable"
)

func exportCommand() *cli.Command {
	return verb.Verb{
		Name: "export", Args: "DATA [FILE]", Summary: "Write a volume or a sticky disk as a tar, to a file or the standard output",
		Details: namingData + "\nData that is in use is refused, unless -pause freezes its tasks meanwhile. The tar is then what a " +
			"power cut would have left.",
		Examples: []string{"volume export -pause rows rows.tar", "volume export 'db.main[0]' | gzip > db.tar.gz"},
		Flags:    []cli.Flag{verb.Bool("pause", "freeze the tasks that use it until the tar is written")},
		Run:      onData(export),
	}.Command()
}

func importCommand() *cli.Command {
	return verb.Verb{
		Name: "import", Args: "DATA [FILE]", Summary: "Fill a volume or a sticky disk from a tar, in a file or on the standard input",
		Details:  namingData + "\nThe tar may be compressed with gzip. It replaces the data whole or not at all. Data that is in use is refused.",
		Examples: []string{"volume import rows rows.tar", "volume import -overwrite 'db.main[0]' < db.tar.gz"},
		Flags:    []cli.Flag{verb.Bool("overwrite", "replace all that is there; without this, it must be empty")},
		Run:      onData(load),
	}.Command()
}

// isStream reports whether a file's name stands for the standard input or output.
func isStream(path string) bool { return path == "" || path == "-" }

func export(ctx context.Context, c *verb.Call, d wire.Data) error {
	path := c.Arg(1)
	if isStream(path) && c.OnTerminal() {
		return c.Misusef("a tar is not for a terminal: name a FILE, or redirect the output")
	}
	if info, err := os.Stat(path); !isStream(path) && err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not an ordinary file; leave it out, and redirect the output", path)
	}
	tar, err := c.API.Raw().Response(fmt.Sprintf("%s?pause=%t", wire.Path(wire.TarPath, d.ID), c.Bool("pause")), client.Query(ctx))
	if err != nil {
		return err
	}
	defer tar.Close()
	var size int64
	if isStream(path) {
		size, err = io.Copy(c.Out, tar)
	} else {
		size, err = durable.Replace(path, tar, 0o600)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the export broke off, and is no backup; for the cause, see the agent's log on node %s", d.NodeName)
	}
	if err != nil {
		return err
	}
	c.Err.Printf("Exported %s from node %s (%s)\n", view.DataName(d), d.NodeName, screen.Bytes(size))
	return nil
}

func load(ctx context.Context, c *verb.Call, d wire.Data) error {
	tar, size := c.Reader, int64(0)
	if path := c.Arg(1); !isStream(path) {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if info.IsDir() {
			return fmt.Errorf("%s is a folder; pack it with `tar -C %[1]s -c .`, and pipe that in", screen.ShellWord(path))
		}
		tar, size = file, info.Size()
	}
	if _, attended := screen.Terminal(tar); attended {
		return c.Misusef("name a FILE, or pipe a tar in")
	}
	path := fmt.Sprintf("%s?overwrite=%t&size=%d", wire.Path(wire.TarPath, d.ID), c.Bool("overwrite"), size)
	// A refusal that comes in the middle of an upload may be lost with the connection, so the checks go first.
	if _, err := c.API.Raw().Write(path+"&dry_run=true", nil, nil, client.Write(ctx)); err != nil {
		return err
	}
	if _, err := c.API.Raw().Write(path, tar, nil, client.Write(ctx)); err != nil {
		return err
	}
	c.Out.Printf("Imported %s on node %s\n", view.DataName(d), d.NodeName)
	return nil
}
