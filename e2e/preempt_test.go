package e2e_test

import (
	"testing"

	"caravan/e2e/harness"
)

func TestAServiceTakesThePortOfLessImportantWorkAndGivesItBack(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	const port = "network {\nport \"http\" { static = 18573 }\n}"
	n.RunJob(harness.Job{ID: "low", Job: "priority = 20", Group: port}.String())
	awaitIdle(t, c, "low", 1)
	expectText(t, n.Run("operator", "scheduler", "get-config"), "system jobs may preempt", "service jobs may not preempt")
	expectRefusal(t, n.Try("operator", "scheduler", "set-config", "-check-index=7", "-preempt-service-scheduler"), "has changed")
	n.Run("operator", "scheduler", "set-config", "-preempt-service-scheduler=true")
	expectText(t, n.Run("operator", "scheduler", "get-config"), "system jobs may preempt", "service jobs may preempt")

	high := harness.Job{ID: "high", Group: port}.String()
	expectText(t, n.TryJob("plan", high).String(), "1 create", "1 preempt", "low.g[0]", "preempted")
	n.RunJob(high)
	awaitIdle(t, c, "high", 1)
	awaitIdle(t, c, "low", 0)
	expect(t, "the victim's desired status", allocs(t, n, "low")[0].DesiredStatus, "evict")
	awaitOutput(t, n, "job why low", "more important work")

	n.Run("job", "stop", "high")
	awaitIdle(t, c, "low", 1)
}
