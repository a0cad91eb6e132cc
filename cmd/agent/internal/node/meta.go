package node

import (
	"context"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

func metaCommand() *cli.Command {
	which := func() cli.Flag { return verb.String("node-id", "the node's name or ID, if it is not the agent's own") }
	apply := verb.Verb{
		Name: "apply", Args: "[KEY=VALUE]...", Summary: "Change a node's meta, which constraints see at once",
		Examples: []string{"node meta apply -node-id n2 -unset spare rack=r4"},
		Flags:    []cli.Flag{which(), verb.String("unset", "remove these keys, separated by commas")},
		Run:      applyMeta,
	}
	read := verb.Verb{
		Name: "read", Summary: "Show a node's meta, and where each value comes from",
		Examples: []string{"node meta read -node-id n2"},
		Flags:    verb.Reads(which()),
		Run:      readMeta,
	}
	return &cli.Command{Name: "meta", Usage: "Read and change a node's meta", Commands: []*cli.Command{apply.Command(), read.Command()}}
}

func applyMeta(ctx context.Context, c *verb.Call) error {
	pairs, err := verb.Pairs(c.Args().Slice())
	if err != nil {
		return verb.Misuse(c.Command, err)
	}
	changes := map[string]*string{}
	for key := range strings.FieldsFuncSeq(c.String("unset"), func(r rune) bool { return r == ',' }) {
		changes[key] = nil
	}
	for key, value := range pairs {
		changes[key] = &value
	}
	if len(changes) == 0 {
		return c.Misusef("give a KEY=VALUE or -unset")
	}
	node, err := namedOrSelf(ctx, c, c.String("node-id"))
	if err != nil {
		return err
	}
	if _, err := c.API.Nodes().Meta().Apply(&nomad.NodeMetaApplyRequest{NodeID: node.ID, Meta: changes}, client.Query(ctx)); err != nil {
		return err
	}
	c.Out.Printf("Changed %s of node %q\n", screen.Count(len(changes), "key"), node.Name)
	return nil
}

func readMeta(ctx context.Context, c *verb.Call) error {
	node, err := namedOrSelf(ctx, c, c.String("node-id"))
	if err != nil {
		return err
	}
	meta, err := c.API.Nodes().Meta().Read(node.ID, client.Query(ctx))
	if err != nil {
		return err
	}
	return c.Show(meta, func() {
		table := c.Out.Table("Key", "Value", "From")
		for _, key := range screen.Keys(meta.Meta) {
			origin := "config"
			if meta.Dynamic[key] != nil {
				origin = "applied"
			}
			table.Row(key, meta.Meta[key], origin)
		}
		table.PrintOr("No meta")
	})
}
