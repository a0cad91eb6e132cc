package view

import (
	"cmp"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// Evals returns a table of evaluations, the latest first.
func Evals(c *verb.Call, evals []*nomad.Evaluation) *screen.Table {
	slices.SortFunc(evals, func(a, b *nomad.Evaluation) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	table := c.Out.Table("ID", "Namespace", "Job", "Triggered By", "Status", "Created", "Unplaced")
	for _, e := range evals {
		unplaced := 0
		for _, metric := range e.FailedTGAllocs {
			unplaced += metric.CoalescedFailures + 1
		}
		table.Row(c.ID(e.ID), Namespace(c, e.Namespace), e.JobID, e.TriggeredBy, screen.State(e.Status),
			screen.Ago(Time(e.CreateTime)), screen.If(unplaced > 0, screen.Count(unplaced, "alloc")))
	}
	return table
}

// Unplaced prints, for each group that does not fit, what ruled the nodes out, and then why work is held back.
func Unplaced(out *screen.Screen, failures map[string]*nomad.AllocationMetric, held ...string) {
	for _, group := range screen.Keys(failures) {
		m := failures[group]
		out.Printf("Group %q: %s\n", group, screen.Yellow.Paint(screen.Count(m.CoalescedFailures+1, "alloc")+" cannot be placed"))
		for _, datacenter := range screen.Keys(m.NodesAvailable) {
			if m.NodesAvailable[datacenter] == 0 {
				out.Printf("  no node is available in datacenter %q\n", datacenter)
			}
		}
		for _, reason := range screen.Keys(m.ConstraintFiltered) {
			out.Printf("  %s ruled out: %s\n", screen.Count(m.ConstraintFiltered[reason], "node"), reason)
		}
		for _, lack := range screen.Keys(m.DimensionExhausted) {
			out.Printf("  %s without room: %s\n", screen.Count(m.DimensionExhausted[lack], "node"), lack)
		}
	}
	for _, reason := range held {
		out.Printf("Held back: %s\n", reason)
	}
}

// Held returns why the work that an evaluation has not placed is held back, if it is.
func Held(e *nomad.Evaluation) []string {
	if len(e.FailedTGAllocs) == 0 || e.StatusDescription == "" || e.StatusDescription == wire.WaitsForRoom {
		return nil
	}
	return []string{e.StatusDescription}
}

// PassedOver prints the nodes that would do, but for their pressure.
func PassedOver(out *screen.Screen, nodes []wire.PassedOver) {
	table := out.Table()
	for _, n := range nodes {
		table.Row(n.Node, screen.State(n.Pressure), n.Reason)
	}
	table.PrintUnder("Passed over for pressure")
}
