package volume

import (
	"cmp"
	"context"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

func statusCommand() *cli.Command {
	return verb.Verb{
		Name: "status", Aliases: []string{"list"}, Args: "[DATA]", Summary: "List all data with its node, size and job, or show one copy",
		Details:  "It lists volumes, sticky disks, the paths that jobs have written to, and copies that were left behind.\n" + namingData,
		Examples: []string{"volume status", "volume status -node n2", "volume status rows"},
		Flags: verb.Reads(typeFlag(),
			verb.String("node", "list only the data on this `NODE`"),
			verb.String("node-pool", "list only the data on the nodes of this pool"),
			verb.Bool("short", "do not measure sizes, which walks every file")),
		Run: func(ctx context.Context, c *verb.Call) error {
			if !c.Args().Present() {
				return list(ctx, c)
			}
			if err := c.Unused("for one copy", "node", "node-pool"); err != nil {
				return err
			}
			return onData(show)(ctx, c)
		},
	}.Command()
}

func list(ctx context.Context, c *verb.Call) error {
	query := client.DataQuery{Sizes: !c.Bool("short")}
	if c.IsSet("node") {
		node, err := c.API.FindNode(ctx, c.String("node"))
		if err != nil {
			return err
		}
		query.NodeID = node.ID
	}
	all, err := c.API.Data(query).Get(ctx)
	if err != nil {
		return err
	}
	if pool := cmp.Or(c.String("node-pool"), nomad.NodePoolAll); pool != nomad.NodePoolAll {
		nodes, _, err := c.API.NodePools().ListNodes(pool, client.Query(ctx))
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(all, func(d wire.Data) bool {
			return !slices.ContainsFunc(nodes, func(n *nomad.NodeListStub) bool { return n.ID == string(d.NodeID) })
		})
	}
	slices.SortStableFunc(all, func(a, b wire.Data) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(b.Generation, a.Generation),
			cmp.Compare(a.NodeName, b.NodeName))
	})
	return c.Show(all, func() {
		table := c.Out.Table("ID", "Namespace", "Name", "Type", "Kind", "Node", "Size", "Job", "State")
		for _, d := range all {
			table.Row(c.ID(string(d.ID)), view.Namespace(c, d.Namespace), d.Name, d.Type, d.Kind, nodeOf(d), sizeOf(d), jobsOf(d), stateOf(d))
		}
		table.PrintOr("No data")
	})
}

func show(ctx context.Context, c *verb.Call, d wire.Data) error {
	measured, err := c.API.Data(client.DataQuery{Copy: d.ID, Sizes: !c.Bool("short")}).Get(ctx)
	if err != nil {
		return err
	}
	if len(measured) > 0 {
		d = measured[0]
	}
	return c.Show(d, func() {
		var allocs []string
		for _, id := range d.Allocs {
			allocs = append(allocs, c.ID(string(id)))
		}
		c.Out.Table().
			Field("ID", c.ID(string(d.ID))).
			Field("Name", d.Name).
			Field("Namespace", d.Namespace).
			Field("Type", d.Type).
			Field("Volume ID", d.VolumeID).
			Field("Kind", d.Kind).
			Field("State", stateOf(d)).
			Field("Generation", d.Generation).
			Field("Node", nodeOf(d)).
			Field("Path", d.Path).
			Field("Size", sizeOf(d)).
			Field("Job", jobsOf(d)).
			Field("Allocs", strings.Join(allocs, ", ")).
			Field("Last Used", screen.If(len(allocs) == 0, screen.When(d.Used))).
			Print()
	})
}

func nodeOf(d wire.Data) string {
	return d.NodeName + screen.If(d.Liveness != wire.Reachable, " ("+string(d.Liveness)+")")
}

func sizeOf(d wire.Data) string {
	if d.Bytes == nil {
		return ""
	}
	return screen.Bytes(*d.Bytes)
}

func jobsOf(d wire.Data) string {
	var jobs []string
	for _, user := range d.Users {
		jobs = append(jobs, user.JobID+screen.If(user.Stopped, " (stopped)"))
	}
	slices.Sort(jobs)
	return strings.Join(slices.Compact(jobs), ", ")
}

func stateOf(d wire.Data) screen.Styled {
	tones := map[wire.DataState]screen.Tone{wire.DataInUse: screen.Green, wire.DataLeftBehind: screen.Yellow, wire.DataOutranked: screen.Red}
	return cmp.Or(tones[d.State], screen.Plain).Paint(string(d.State))
}
