package node

import (
	"context"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/verb"
)

func poolCommand() *cli.Command {
	list := verb.Verb{
		Name: "list", Summary: "List the node pools",
		Details:  "A pool exists as soon as a job or a node's config names it. For each node's pool: agent node status",
		Examples: []string{"node pool list"},
		Flags:    verb.Lists(),
		Run:      listPools,
	}
	return &cli.Command{Name: "pool", Usage: "Look at node pools", Commands: []*cli.Command{list.Command()}}
}

func listPools(ctx context.Context, c *verb.Call) error {
	pools, err := verb.List(ctx, c, c.API.NodePools().List)
	if err != nil {
		return err
	}
	return c.Show(pools, func() {
		table := c.Out.Table("Name", "Description")
		for _, pool := range pools {
			table.Row(pool.Name, pool.Description)
		}
		table.PrintOr("No node pool matches")
	})
}
