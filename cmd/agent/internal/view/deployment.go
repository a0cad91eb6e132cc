package view

import (
	"cmp"
	"fmt"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// Deployments prints a list of deployments, the latest first.
func Deployments(c *verb.Call, deployments []*nomad.Deployment) {
	slices.SortFunc(deployments, func(a, b *nomad.Deployment) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	table := c.Out.Table("ID", "Namespace", "Job", "Version", "Status", "Description")
	for _, d := range deployments {
		table.Row(c.ID(d.ID), Namespace(c, d.Namespace), d.JobID, d.JobVersion, screen.State(d.Status), d.StatusDescription)
	}
	table.PrintOr("No deployments")
}

// Deployment prints one deployment, with the progress of each group.
func Deployment(c *verb.Call, d *nomad.Deployment) {
	c.Out.Table().
		Field("ID", c.ID(d.ID)).
		Field("Job", d.JobID).
		Field("Version", d.JobVersion).
		Field("Status", screen.State(d.Status)).
		Field("Description", d.StatusDescription).
		Print()
	c.Out.Printf("\n")
	table := c.Out.Table("Group", "Desired", "Canaries", "Promoted", "Placed", "Healthy", "Unhealthy", "Auto Revert", "Progress Deadline")
	for _, name := range screen.Keys(d.TaskGroups) {
		g := d.TaskGroups[name]
		canaries := g.DesiredCanaries > 0
		table.Row(name, g.DesiredTotal, screen.If(canaries, fmt.Sprint(g.DesiredCanaries)), screen.If(canaries, fmt.Sprint(g.Promoted)),
			g.PlacedAllocs, g.HealthyAllocs, g.UnhealthyAllocs, screen.If(g.AutoRevert, "true"),
			screen.If(d.Status == nomad.DeploymentStatusRunning, screen.Ago(g.RequireProgressBy)))
	}
	table.PrintOr("No groups")
}
