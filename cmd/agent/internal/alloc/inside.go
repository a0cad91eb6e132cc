package alloc

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/remote"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/tail"
	"caravan/cmd/agent/internal/verb"
)

func logsCommand() *cli.Command {
	return verb.Verb{
		Name: "logs", Args: "ALLOC [TASK]", Summary: "Print a task's output",
		Details:   "Without -stdout or -stderr it prints the standard output, and with -f both.",
		Examples:  []string{"alloc logs -f -n 50 8d3a", "alloc logs -stderr -job web", "alloc logs -since 03:00 -until 03:10 -timestamps 8d3a"},
		Flags:     tail.LogFlags(byJob(taskFlag())...),
		Exclusive: [][]string{{"n", "c"}, {"f", "until"}},
		Run:       onAlloc(logs),
	}.Command()
}

func logs(ctx context.Context, c *verb.Call, a *wire.Alloc) error {
	task, err := oneTask(c, a, c.Arg(1))
	if err != nil {
		return err
	}
	period, err := tail.PeriodOf(c)
	if err != nil {
		return err
	}
	window := tail.WindowOf(c)
	streams := tail.Streams(c, window.Follow)
	group, ctx := errgroup.WithContext(ctx)
	for i, stream := range streams {
		out := []*screen.Screen{c.Out, c.Err}[i] // a stream on its own is the command's output, whichever it is
		log := tail.Log{API: c.API, Alloc: a.ID, Task: task, Stream: stream, Period: period, NeedsTimes: c.Bool("timestamps")}
		group.Go(func() error {
			if !log.NeedsTimes {
				return log.Copy(ctx, out, window)
			}
			return log.Lines(ctx, window, func(line tail.Line) { io.WriteString(out, line.Stamp()+line.Text+"\n") }) //nolint:errcheck // As with all printing.
		})
	}
	return group.Wait()
}

func execCommand() *cli.Command {
	return verb.Verb{
		Name: "exec", Args: "ALLOC COMMAND...", Summary: "Run a command inside a task",
		Details:  "The exit code is the command's. All that follows its first word is the command's too.",
		Examples: []string{"alloc exec 8d3a /bin/sh", "alloc exec -job web ls -l local"},
		Flags:    remote.Flags(byJob(taskFlag())...),
		Wraps:    true,
		Run: onAlloc(func(ctx context.Context, c *verb.Call, a *wire.Alloc) error {
			task, err := oneTask(c, a, "")
			if err != nil {
				return err
			}
			return remote.Run(ctx, c, a, func(s remote.Session) (int, error) {
				return c.API.Allocations().Exec(ctx, s.Alloc, task, s.TTY, c.Args().Tail(),
					s.Stdin, s.Stdout, s.Stderr, s.Sizes, client.Query(ctx))
			})
		}),
	}.Command()
}

func fsCommand() *cli.Command {
	return verb.Verb{
		Name: "fs", Args: "ALLOC [PATH]", Summary: "List a folder of an alloc, or print a file",
		Examples: []string{"alloc fs 8d3a", "alloc fs -f -tail 8d3a app/local/access.log"},
		Flags: tail.Flags(byJob(verb.Reads(
			verb.Bool("stat", "describe the path itself"),
			verb.Bool("H", "show sizes in bytes"))...)...),
		Exclusive: [][]string{{"n", "c"}},
		Run:       onAlloc(files),
	}.Command()
}

func files(ctx context.Context, c *verb.Call, a *wire.Alloc) error {
	path := cmp.Or(c.Arg(1), "/")
	info, _, err := c.API.AllocFS().Stat(&a.Allocation, path, client.Query(ctx))
	if err == nil && (c.Bool("stat") || info.IsDir) {
		err = c.Unused("with -stat, or for a folder", "f", "tail", "n", "c")
	}
	switch {
	case err != nil:
		return err
	case c.Bool("stat"):
		return c.Show(info, func() { printFiles(c, info) })
	case info.IsDir:
		entries, _, err := c.API.AllocFS().List(&a.Allocation, path, client.Query(ctx))
		if err != nil {
			return err
		}
		return c.Show(entries, func() { printFiles(c, entries...) })
	case c.WantsData():
		return fmt.Errorf("%s is a file: add -stat to describe it", path)
	default:
		return tail.WindowOf(c).Copy(ctx, c.Out, tail.File(c.API, a.ID, path, info.Size))
	}
}

func printFiles(c *verb.Call, entries ...*nomad.AllocFileInfo) {
	table := c.Out.Table("Mode", "Size", "Modified", "Name")
	for _, e := range entries {
		size := screen.Bytes(e.Size)
		if c.Bool("H") {
			size = fmt.Sprint(e.Size)
		}
		table.Row(e.FileMode, size, screen.Date(e.ModTime), strings.TrimSuffix(e.Name, "/")+screen.If(e.IsDir, "/"))
	}
	table.PrintOr("The folder is empty")
}
