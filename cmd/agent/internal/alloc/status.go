package alloc

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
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
		Name: "status", Aliases: []string{"list"}, Args: "[ALLOC]", Summary: "List the allocs, or show one with its tasks and events",
		Examples: []string{"alloc status 8d3a"},
		Flags: verb.Lists(
			verb.Bool("short", "show each task in one line"),
			verb.Bool("stats", "show what each task uses in detail")),
		Exclusive: [][]string{{"short", "stats"}},
		Run: func(ctx context.Context, c *verb.Call) error {
			if c.Args().Present() {
				return Status(ctx, c)
			}
			if err := c.Unused("without an ALLOC", "stats"); err != nil {
				return err
			}
			allocs, err := verb.List(ctx, c, client.At[[]*wire.AllocStub](c.API, "/v1/allocations"))
			if err != nil {
				return err
			}
			return c.Show(allocs, func() { view.Allocs(c, allocs).PrintOr("No allocs") })
		},
	}.Command()
}

// Status shows the alloc that the first argument names.
func Status(ctx context.Context, c *verb.Call) error {
	if err := c.Unused("for one alloc", verb.PageFlags()...); err != nil {
		return err
	}
	return onAlloc(status)(ctx, c)
}

func status(ctx context.Context, c *verb.Call, a *wire.Alloc) error {
	if c.WantsData() {
		return c.Data(a)
	}
	printFields(c, a)
	if c.Bool("short") {
		printTaskLines(c, a)
		return nil
	}
	printPorts(c, a)
	var usage map[string]*nomad.TaskResourceUsage
	if a.ClientStatus == nomad.AllocClientStatusRunning {
		// What only the alloc's node knows is a bonus: the rest matters most when that node does not answer.
		stats, statsErr := c.API.Allocations().Stats(&a.Allocation, client.Query(ctx))
		checks, checksErr := c.API.Allocations().Checks(a.ID, client.Query(ctx))
		if err := cmp.Or(statsErr, checksErr); err != nil {
			c.Err.Warn("no live figures: " + c.API.Explain(err).Error())
		}
		usage = stats.Tasks
		checkTable(c, checks).PrintUnder("Checks")
	}
	for _, task := range taskNames(a) {
		if state := a.TaskStates[task]; state != nil {
			printTask(c, a, task, state, usage[task])
		}
	}
	return nil
}

func printFields(c *verb.Call, a *wire.Alloc) {
	c.Out.Table().
		Field("ID", a.ID).
		Field("Name", a.Name).
		Field("Job", fmt.Sprintf("%s (version %d)", a.JobID, *a.Job.Version)).
		Field("Namespace", a.Namespace).
		Field("Node", fmt.Sprintf("%s (%s)", a.NodeName, c.ID(a.NodeID))).
		Field("Last Heard", screen.Yellow.Paint(view.LastHeard(a.ReportAge))).
		Field("Status", screen.State(a.ClientStatus)).
		Field("Description", a.ClientDescription).
		Field("Desired", a.DesiredStatus+screen.If(a.DesiredDescription != "", ": "+a.DesiredDescription)).
		Field("Cause", a.Cause).
		Field("Deployment", c.ID(a.DeploymentID)).
		Field("Health", view.Health(a.DeploymentStatus)).
		Field("Replaces", c.ID(a.PreviousAllocation)).
		Field("Replaced By", c.ID(a.NextAllocation)).
		Field("Evaluation", screen.If(c.Bool("verbose"), a.EvalID)).
		Field("Created", screen.When(view.Time(a.CreateTime))).
		Field("Modified", screen.When(view.Time(a.ModifyTime))).
		Print()
}

func printPorts(c *verb.Call, a *wire.Alloc) {
	if a.AllocatedResources == nil {
		return
	}
	table := c.Out.Table()
	for _, p := range a.AllocatedResources.Shared.Ports {
		table.Row(p.Label, net.JoinHostPort(p.HostIP, strconv.Itoa(p.Value)), screen.If(p.To > 0, fmt.Sprint("-> ", p.To)))
	}
	table.PrintUnder("Ports")
}

func printTaskLines(c *verb.Call, a *wire.Alloc) {
	table := c.Out.Table("Name", "State", "Restarts", "Last Event", "When")
	for _, task := range screen.Keys(a.TaskStates) {
		state, last := a.TaskStates[task], &nomad.TaskEvent{}
		if n := len(state.Events); n > 0 {
			last = state.Events[n-1]
		}
		table.Row(task, taskState(state), state.Restarts, last.Type, screen.Ago(view.Time(last.Time)))
	}
	table.PrintUnder("Tasks")
}

func taskState(state *nomad.TaskState) screen.Styled {
	if state.Failed {
		return screen.State("failed")
	}
	return screen.State(state.State)
}

func printTask(c *verb.Call, a *wire.Alloc, task string, state *nomad.TaskState, usage *nomad.TaskResourceUsage) {
	c.Out.Heading(fmt.Sprintf("Task %q", task))
	fields := c.Out.Table().
		Field("State", taskState(state)).
		Field("Started", screen.When(state.StartedAt)).
		Field("Finished", screen.When(state.FinishedAt)).
		Field("Restarts", state.Restarts).
		Field("Last Restart", screen.When(state.LastRestart))
	if a.AllocatedResources != nil && a.AllocatedResources.Tasks[task] != nil {
		addResources(c, fields, a.AllocatedResources.Tasks[task], usage)
	}
	fields.Print()
	c.Out.Printf("\n")
	events := c.Out.Table("Time", "Event", "Description")
	for _, event := range slices.Backward(state.Events) {
		events.Row(screen.Date(view.Time(event.Time)), event.Type, view.EventText(event))
	}
	events.PrintOr("No events")
}

func addResources(c *verb.Call, fields *screen.Table, granted *nomad.AllocatedTaskResources, usage *nomad.TaskResourceUsage) {
	cpu, memory := fmt.Sprintf("%d MHz", granted.Cpu.CpuShares), screen.Megabytes(granted.Memory.MemoryMB)
	if limit := granted.Memory.MemoryMaxMB; limit > granted.Memory.MemoryMB {
		memory += ", at most " + screen.Megabytes(limit)
	}
	if usage == nil || usage.ResourceUsage == nil || usage.ResourceUsage.CpuStats == nil || usage.ResourceUsage.MemoryStats == nil {
		fields.Field("CPU", cpu).Field("Memory", memory)
		return
	}
	cpuUse, memoryUse := usage.ResourceUsage.CpuStats, usage.ResourceUsage.MemoryStats
	fields.Field("CPU", fmt.Sprintf("%.0f of %s", cpuUse.TotalTicks, cpu)).
		Field("Memory", screen.Bytes(cmp.Or(memoryUse.RSS, memoryUse.Usage))+" of "+memory)
	if c.Bool("stats") {
		fields.Field("CPU Use", fmt.Sprintf("%.1f%% of a core: %.1f%% user, %.1f%% system", cpuUse.Percent, cpuUse.UserMode, cpuUse.SystemMode)).
			Field("Memory Use", fmt.Sprintf("%s resident, %s cache, %s swap",
				screen.Bytes(memoryUse.RSS), screen.Bytes(memoryUse.Cache), screen.Bytes(memoryUse.Swap)))
	}
}

func checksCommand() *cli.Command {
	return verb.Verb{
		Name: "checks", Args: "ALLOC", Summary: "Show the results of an alloc's service checks",
		Examples: []string{"alloc checks 8d3a"},
		Flags:    verb.Reads(),
		Run: onAlloc(func(ctx context.Context, c *verb.Call, a *wire.Alloc) error {
			checks, err := c.API.Allocations().Checks(a.ID, client.Query(ctx))
			if err != nil {
				return err
			}
			return c.Show(checks, func() { checkTable(c, checks).PrintOr("No checks") })
		}),
	}.Command()
}

func checkTable(c *verb.Call, checks nomad.AllocCheckStatuses) *screen.Table {
	const brief = 80
	table := c.Out.Table("Service", "Task", "Check", "Status", "Code", "Output")
	for _, check := range slices.SortedStableFunc(maps.Values(checks), func(a, b nomad.AllocCheckStatus) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Check, b.Check))
	}) {
		output := strings.TrimSpace(check.Output)
		if !c.Bool("verbose") {
			output = fmt.Sprintf("%.*s", brief, output)
		}
		table.Row(check.Service, check.Task, check.Check, screen.State(check.Status),
			screen.If(check.StatusCode != 0, strconv.Itoa(check.StatusCode)), output)
	}
	return table
}
