package scale

import (
	"slices"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

// BenchmarkDensity runs 5,000 tasks on one node, and then kills its agent and starts it again.
func BenchmarkDensity(b *testing.B) {
	count := sized(5000)
	c := roomyCluster(b, 1)
	n := c.Nodes[0]
	api := connect(b, n)
	own := footprintOf(b, c)
	started := timed(func() {
		harness.Must(b, api.register(newJob("web", nomad.JobTypeService, harness.Idle, count)))
		api.await("web", count, 0)
	})
	report(b, ms(started)/float64(count), "start-ms/task")
	harness.Until(b, "the deployment", func() error {
		deployment, _, err := api.Jobs().LatestDeployment("web", nil)
		if err != nil {
			return err
		}
		return harness.Equal(deployment.Status, nomad.DeploymentStatusSuccessful)
	})
	report(b, ms(own.cpu())/float64(count), "cpu-ms/task")
	report(b, own.memoryMB(), "MB")

	allocs, err := n.Allocs("web")
	harness.Must(b, err)
	tasks := n.Tasks("web")
	n.Kill()
	restarted := timed(func() {
		n.Start()
		// SIGCONT is harmless, and only a task that is managed can be sent it.
		const every = 10
		inParallel(b, count/every, func(i int) error {
			return api.Allocations().Signal(&nomad.Allocation{ID: allocs[i*every].ID}, nil, "t", "SIGCONT")
		})
	})
	report(b, ms(restarted), "restart-ms")
	report(b, footprintOf(b, c).memoryMB(), "restarted-MB")
	if len(tasks) != count || !slices.Equal(tasks, n.Tasks("web")) {
		b.Fatal("the restart disturbed the tasks")
	}
}
