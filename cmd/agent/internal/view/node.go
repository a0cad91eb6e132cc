package view

import (
	"fmt"
	"strings"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/screen"
)

// Resources adds to a table how much of a node its allocs have reserved.
func Resources(table *screen.Table, n wire.Node) *screen.Table {
	used, total := n.Used, n.Total
	return table.
		Field("CPU", fmt.Sprintf("%s  %d of %d MHz reserved%s", bar(used.CPU, total.CPU), used.CPU, total.CPU,
			screen.If(used.Cores > 0, fmt.Sprintf(", and %d of %s", used.Cores, screen.Count(total.Cores, "core"))))).
		Field("Memory", sizeBar(used.MemoryMB, total.MemoryMB)).
		Field("Disk", sizeBar(used.DiskMB, total.DiskMB))
}

func sizeBar(usedMB, totalMB int) string {
	return bar(usedMB, totalMB) + "  " + screen.Megabytes(usedMB) + " of " + screen.Megabytes(totalMB) + " reserved"
}

func bar(used, total int) string {
	const width = 20
	filled := min(max(Percent(used, total)*width+99, 0)/100, width)
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", width-filled) + "]"
}

// Percent returns the share that is used. It rounds up, so that only nothing reads as nothing.
func Percent(used, total int) int {
	if total <= 0 {
		return 0
	}
	return int((int64(used)*100 + int64(total) - 1) / int64(total))
}

// Conditions prints a node's troubles, each with its remedy, as a section.
func Conditions(out *screen.Screen, title string, conditions []wire.Condition) {
	if len(conditions) > 0 {
		out.Heading(title)
	}
	for _, c := range conditions {
		out.Printf("%s (%s, since %s): %s\n  %s\n", c.Code, screen.State(c.Severity), screen.Ago(c.Since), c.Cause, c.Remedy)
	}
}
