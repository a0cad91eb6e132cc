package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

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
		Name: "status", Aliases: []string{"list"}, Args: "[NODE]", Summary: "List the nodes, or show one",
		Details:  "A node is named by its name, or by a prefix of its ID. With -verbose its attributes are shown too.",
		Examples: []string{"node status", "node status -verbose n2"},
		Flags: verb.Lists(selfFlag(),
			verb.Bool("short", "show only the node's own fields"),
			verb.Bool("stats", "show what the whole machine uses"),
			verb.Bool("allocs", "count the allocs in the list, as is done anyway"),
			verb.Bool("os", "add the operating system to the list"),
			verb.Bool("quiet", "list only the IDs")),
		Exclusive: [][]string{{"quiet", "json", "t"}, {"short", "stats"}},
		Run: func(ctx context.Context, c *verb.Call) error {
			if c.Args().Present() || c.Bool("self") {
				return Status(ctx, c)
			}
			if err := c.Unused("without a NODE or -self", "stats"); err != nil {
				return err
			}
			return list(ctx, c)
		},
	}.Command()
}

// Status shows the node that the first argument or -self names.
func Status(ctx context.Context, c *verb.Call) error {
	if err := c.Unused("for one node", verb.PageFlags("quiet", "os")...); err != nil {
		return err
	}
	return onNode(status)(ctx, c)
}

// briefs returns what Caravan knows about each node beyond Nomad's fields.
func briefs(ctx context.Context, c *verb.Call) (map[string]wire.Node, error) {
	status, err := c.API.Status().Get(ctx)
	if err != nil {
		return nil, err
	}
	byID := map[string]wire.Node{}
	for _, node := range append(status.Peers, status.Node) {
		byID[string(node.ID)] = node
	}
	return byID, nil
}

func list(ctx context.Context, c *verb.Call) error {
	nodes, err := verb.List(ctx, c, func(q *nomad.QueryOptions) ([]*nomad.NodeListStub, *nomad.QueryMeta, error) {
		q.Params["os"] = strconv.FormatBool(c.Bool("os"))
		return c.API.Nodes().List(q)
	})
	if err != nil {
		return err
	}
	slices.SortFunc(nodes, func(a, b *nomad.NodeListStub) int { return cmp.Compare(a.Name, b.Name) })
	switch {
	case c.WantsData():
		return c.Data(nodes)
	case c.Bool("quiet"):
		for _, n := range nodes {
			c.Out.Printf("%s\n", n.ID)
		}
		return nil
	}
	brief, err := briefs(ctx, c)
	if err != nil {
		return err
	}
	table := c.Out.Table("ID", "Name", "Datacenter", "Pool", "Class", "OS", "Address", "Version", "Status", "Eligibility", "Pressure", "Allocs")
	for _, n := range nodes {
		table.Row(c.ID(n.ID), n.Name, n.Datacenter, n.NodePool, n.NodeClass, screen.If(c.Bool("os"), n.Attributes["os.name"]),
			screen.If(c.Bool("verbose"), n.Address), screen.If(c.Bool("verbose"), n.Version), screen.State(n.Status),
			scheduling(n), screen.State(brief[n.ID].Pressure), brief[n.ID].Allocs)
	}
	table.PrintOr("No nodes")
	return nil
}

func scheduling(n *nomad.NodeListStub) screen.Styled {
	if n.Drain {
		return screen.State("draining")
	}
	return screen.State(n.SchedulingEligibility)
}

func status(ctx context.Context, c *verb.Call, stub *nomad.NodeListStub) error {
	node, err := client.Of(c.API.Nodes().Info, stub.ID).Get(ctx)
	if err != nil {
		return err
	}
	if c.WantsData() {
		return c.Data(node)
	}
	all, err := briefs(ctx, c)
	if err != nil {
		return err
	}
	printFields(c, stub, node, all[node.ID])
	if c.Bool("short") {
		return nil
	}
	allocs, err := allocsOn(ctx, c, node.ID)
	if err != nil {
		return err
	}
	printHealth(c, node, all[node.ID])
	view.Allocs(c, allocs).PrintUnder("Allocs")
	if c.Bool("verbose") {
		printProperties(c, node)
	}
	if c.Bool("stats") {
		return printStats(ctx, c, node.ID)
	}
	return nil
}

// allocsOn reads a node's allocs as stubs. Nomad's path for them gives each whole, with its job.
func allocsOn(ctx context.Context, c *verb.Call, id string) ([]*wire.AllocStub, error) {
	q := client.Query(ctx)
	q.Namespace, q.Params["node"], q.Params["task_states"] = nomad.AllNamespacesNamespace, id, "false"
	stubs, _, err := client.At[[]*wire.AllocStub](c.API, "/v1/allocations")(q)
	return stubs, err
}

func printFields(c *verb.Call, stub *nomad.NodeListStub, node *nomad.Node, brief wire.Node) {
	var drivers, absent []string
	for _, name := range screen.Keys(node.Drivers) {
		if d := node.Drivers[name]; d.Detected {
			drivers = append(drivers, name+screen.If(!d.Healthy, " (unhealthy: "+d.HealthDescription+")"))
		} else {
			absent = append(absent, name+screen.If(d.HealthDescription != "", " ("+d.HealthDescription+")"))
		}
	}
	table := c.Out.Table().
		Field("ID", node.ID).
		Field("Name", node.Name).
		Field("Datacenter", node.Datacenter).
		Field("Pool", node.NodePool).
		Field("Class", node.NodeClass).
		Field("Address", brief.Address).
		Field("Version", stub.Version).
		Field("Status", screen.State(node.Status)).
		Field("Last Heard", screen.If(brief.Liveness != wire.Reachable, view.LastHeard(brief.ReportAge))).
		Field("Pressure", screen.State(brief.Pressure)).
		Field("Eligibility", scheduling(stub))
	if drain := node.DrainStrategy; drain != nil {
		table.Field("Drain Deadline", cmp.Or(screen.When(drain.ForceDeadline), "none"))
	}
	table.Field("Drivers", strings.Join(drivers, ", ")).Field("Absent Drivers", strings.Join(absent, ", ")).Print()
}

func printHealth(c *verb.Call, node *nomad.Node, brief wire.Node) {
	view.Conditions(c.Out, "Conditions", brief.Conditions)
	c.Out.Heading("Allocated resources")
	view.Resources(c.Out.Table(), brief).Print()
	events := c.Out.Table("Time", "Subsystem", "Message")
	for _, event := range slices.Backward(node.Events) {
		events.Row(screen.Date(event.Timestamp), event.Subsystem, event.Message)
	}
	events.PrintUnder("Events")
}

func printProperties(c *verb.Call, node *nomad.Node) {
	volumes := c.Out.Table()
	for _, name := range screen.Keys(node.HostVolumes) {
		volumes.Row(name, node.HostVolumes[name].Path, screen.If(node.HostVolumes[name].ReadOnly, "read-only"))
	}
	volumes.PrintUnder("Host volumes")
	c.Out.Pairs("Attributes", node.Attributes)
	c.Out.Pairs("Meta", node.Meta)
}

func printStats(ctx context.Context, c *verb.Call, id string) error {
	stats, err := c.API.Nodes().Stats(id, client.Query(ctx))
	if err != nil {
		return err
	}
	table := c.Out.Table().
		Field("Uptime", screen.Span(time.Duration(stats.Uptime)*time.Second)).
		Field("CPU", fmt.Sprintf("%.0f MHz", stats.CPUTicksConsumed))
	if m := stats.Memory; m != nil {
		table.Field("Memory", screen.Bytes(m.Used)+" of "+screen.Bytes(m.Total))
	}
	for _, d := range stats.DiskStats {
		table.Field("Disk "+d.Mountpoint, fmt.Sprintf("%s of %s, %.0f%% of inodes", screen.Bytes(d.Used), screen.Bytes(d.Size), d.InodesUsedPercent))
	}
	table.PrintUnder("Machine")
	return nil
}
