package e2e_test

import (
	"regexp"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

func TestASystemJobThatMatchesOneNodeOfTwelveIsClean(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 12)
	n, edge := c.Nodes[0], c.Nodes[6]
	edge.Client = `node_class = "edge"`
	c.Start()

	complaint := regexp.MustCompile(`(?i)warn|fail|queued|cannot|not placed|filtered|excluded`)
	expectClean := func(result harness.Result, code int) {
		t.Helper()
		if result.Code != code || result.Stderr != "" || complaint.MatchString(result.Stdout) {
			t.Fatalf("want exit %d and no complaint, got:\n%s", code, result)
		}
	}
	for _, step := range []struct {
		release  string
		planCode int // 1 if an alloc would start or stop
	}{{"first", 1}, {"first", 0}, {"changed", 1}} {
		job := harness.Job{
			ID: "proxy", Type: "system", Script: "export RELEASE=" + step.release + "; " + harness.Idle,
			Job: "constraint {\nattribute = \"${node.class}\"\nvalue = \"edge\"\n}",
		}
		expectClean(n.TryJob("plan", job.String()), step.planCode)
		expectClean(n.TryJob("run", job.String()), 0)

		task := awaitIdle(t, c, job.ID, 1)[0]
		expect(t, "what runs", task.Getenv("RELEASE")+" on "+task.Getenv("NODE"), step.release+" on "+edge.Name)
		summary, _, err := n.API().Jobs().Summary(job.ID, nil)
		harness.Must(t, err)
		expect(t, "queued and failed", summary.Summary["g"].Queued+summary.Summary["g"].Failed, 0)
		evaluations, err := harness.JSON[[]*nomad.Evaluation](n, "eval", "list", "-job", job.ID)
		harness.Must(t, err)
		for _, evaluation := range evaluations {
			expect(t, "failed and queued placements", len(evaluation.FailedTGAllocs)+evaluation.QueuedAllocations["g"], 0)
		}
	}
}
