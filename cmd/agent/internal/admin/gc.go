package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// progressEvery keeps progress out of a short collection, and down to a readable pace in a long one.
const progressEvery = time.Second

// GCCommand returns "agent gc".
func GCCommand() *cli.Command {
	return verb.Verb{
		Name: "gc", Summary: "Delete this node's finished allocs' files and unused images",
		Details:  "Logs go with their alloc. Records of jobs and allocs are left: see `agent system gc`.",
		Examples: []string{"gc -dry-run", "gc"},
		Flags: []cli.Flag{
			verb.Bool("dry-run", "say what would go and why, and touch nothing"),
			verb.Bool("json", "print each event as JSON"),
		},
		Run: collect,
	}.TopLevel()
}

func collect(ctx context.Context, c *verb.Call) error {
	stream, err := c.API.Stream(ctx, wire.GCPath, wire.GCRequest{DryRun: c.Bool("dry-run")})
	if err != nil {
		return err
	}
	defer stream.Close()
	items, quietSince := 0, time.Now()
	for decoder := json.NewDecoder(stream); ; {
		var event wire.GCEvent
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		if event.Error != "" {
			return errors.New(event.Error)
		}
		switch {
		case event.Item != nil:
			items++
		case event.Progress != nil && time.Since(quietSince) < progressEvery:
			continue
		}
		quietSince = time.Now()
		if err := c.Show(event, func() { printGCEvent(c, event, items) }); err != nil || event.Done != nil {
			return err
		}
	}
}

func printGCEvent(c *verb.Call, event wire.GCEvent, items int) {
	switch item := event.Item; {
	case item != nil:
		c.Out.Printf("%s: %s%s\n", cmp.Or(item.Name, item.Kind+" "+item.ID), item.Reason,
			screen.If(item.Bytes > 0, " ("+screen.Bytes(item.Bytes)+")"))
	case event.Progress != nil:
		c.Err.Printf("%s so far; %d to go\n", freed(event.Progress), event.Progress.Remaining)
	case event.Done == nil:
	case items == 0:
		c.Out.Printf("Nothing to collect\n")
	case c.Bool("dry-run"):
		c.Out.Printf("Would collect %s\n", screen.Count(items, "item"))
	default:
		c.Out.Printf("Collected %s: %s\n", screen.Count(items, "item"), freed(event.Done))
	}
}

func freed(p *wire.GCProgress) string {
	return fmt.Sprintf("%s freed in %s", screen.Bytes(p.FreedBytes), screen.Count(p.Files, "file"))
}

// SystemCommand returns "agent system".
func SystemCommand() *cli.Command {
	return verb.ClusterGroup("system", "Collect the cluster's old records",
		verb.Verb{
			Name: "gc", Summary: "Drop the records of dead jobs, deployments and evaluations now",
			Examples: []string{"system gc"},
			Run: func(ctx context.Context, c *verb.Call) error {
				if _, err := c.API.Raw().Write("/v1/system/gc", struct{}{}, nil, client.Write(ctx)); err != nil {
					return err
				}
				c.Out.Printf("Old records are collected\n")
				return nil
			},
		}.Command())
}
