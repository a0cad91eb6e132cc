// Package view prints the things that more than one command shows: allocs, deployments, evaluations and the
// reasons why work is not placed.
package view

import (
	"cmp"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// Time converts a time of Nomad's API.
func Time(unixNanos int64) time.Time { return time.Unix(0, unixNanos) }

// Namespace returns a namespace for a column that only lists across all of them need.
func Namespace(c *verb.Call, namespace string) string {
	return screen.If(c.API.AllNamespaces(), namespace)
}

// JobState returns a job's status, and says so if the job was stopped.
func JobState(status string, stopped bool) screen.Styled {
	state := screen.State(status)
	state.Text += screen.If(stopped, " (stopped)")
	return state
}

// SortAllocs puts live allocs first, by name, and then the others, the latest first.
func SortAllocs(allocs []*wire.AllocStub) {
	slices.SortFunc(allocs, func(a, b *wire.AllocStub) int {
		switch liveA, liveB := client.Live(a), client.Live(b); {
		case liveA && liveB:
			// Among a group's names a shorter one has the lower index.
			return cmp.Or(cmp.Compare(a.JobID, b.JobID), cmp.Compare(a.TaskGroup, b.TaskGroup),
				cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name), cmp.Compare(b.CreateTime, a.CreateTime))
		case liveA:
			return -1
		case liveB:
			return 1
		default:
			return cmp.Or(cmp.Compare(b.ModifyTime, a.ModifyTime), cmp.Compare(a.ID, b.ID))
		}
	})
}

// Allocs sorts allocs, and returns them as a table.
func Allocs(c *verb.Call, allocs []*wire.AllocStub) *screen.Table {
	SortAllocs(allocs)
	table := c.Out.Table("ID", "Name", "Node", "Version", "Desired", "Status", "Health", "Cause", "Created", "Modified", "Last Heard")
	for _, a := range allocs {
		table.Row(c.ID(a.ID), a.Name, a.NodeName, a.JobVersion, a.DesiredStatus, screen.State(a.ClientStatus),
			Health(a.DeploymentStatus), a.Cause, screen.Ago(Time(a.CreateTime)), screen.Ago(Time(a.ModifyTime)),
			LastHeard(a.ReportAge))
	}
	return table
}

// LastHeard says how stale a node's report is, or nothing if it is up to date.
func LastHeard(age time.Duration) string { return screen.If(age > 0, screen.Span(age)+" ago") }

// Health returns the verdict on an alloc in its deployment, if there is one.
func Health(status *nomad.AllocDeploymentStatus) screen.Styled {
	var verdict screen.Styled
	switch {
	case status == nil:
		return verdict
	case status.Healthy == nil:
		return screen.Plain.Paint(screen.If(status.Canary, "canary"))
	case *status.Healthy:
		verdict = screen.State("healthy")
	default:
		verdict = screen.State("unhealthy")
	}
	verdict.Text += screen.If(status.Canary, " canary")
	return verdict
}

// EventText returns what a task event says.
func EventText(event *nomad.TaskEvent) string { return cmp.Or(event.DisplayMessage, event.Message) }
