package e2e_test

import (
	"fmt"
	"regexp"
	"slices"
	"sync"
	"testing"

	"caravan/e2e/harness"
)

func TestEachPeriodicTickFiresOnceWhileEveryAgentRestarts(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	c.Nodes[0].RunJob(harness.Job{
		ID: "clock", Type: "batch", Script: "echo $NOMAD_JOB_ID >> $OUT/ticks", Job: `periodic { crons = ["* * * * * * *"] }`,
	}.String())
	awaitTick := func() {
		t.Helper()
		before := len(c.Lines("ticks"))
		harness.Until(t, "another tick", func() error { return harness.Equal(len(c.Lines("ticks")) > before, true) })
	}
	// One of them is the steward, so the job changes hands.
	for _, n := range c.Nodes {
		awaitTick()
		n.Stop()
		awaitTick()
		n.Start()
		c.AwaitWhole()
	}
	awaitTick()
	ticks := slices.Sorted(slices.Values(c.Lines("ticks")))
	if len(slices.Compact(slices.Clone(ticks))) != len(ticks) {
		t.Fatalf("a tick fired twice: %v", ticks)
	}
}

func TestOneIdempotencyTokenOnEveryNodeAtOnceDispatchesOnce(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	c.Nodes[0].RunJob(harness.Job{
		ID: "greet", Type: "batch", Script: "echo $(cat local/in) $NOMAD_META_who >> $OUT/greetings",
		Job: `parameterized { meta_required = ["who"] }`, Task: `dispatch_payload { file = "in" }`,
	}.String())
	payload := c.Write("payload", "good day")
	dispatch := func(n *harness.Node, who string) harness.Result {
		return n.Try("job", "dispatch", "-meta", "who="+who, "-idempotency-token", who, "greet", payload)
	}

	results := make([]harness.Result, 2*len(c.Nodes))
	var dispatching sync.WaitGroup
	for i := range results {
		dispatching.Go(func() { results[i] = dispatch(c.Nodes[i/2], "all") })
	}
	dispatching.Wait()
	childID := regexp.MustCompile(`greet/dispatch-[-\w]+`)
	child := childID.FindString(results[0].Stdout)
	for _, result := range results {
		harness.Must(t, result.Err())
		expect(t, "the child", childID.FindString(result.Stdout), child)
	}
	c.Nodes[0].AwaitAllocs(child, "complete", 1)

	// The token still holds when its child has ended, and another token is another dispatch.
	expect(t, "the child", childID.FindString(dispatch(c.Nodes[1], "all").Stdout), child)
	harness.Must(t, dispatch(c.Nodes[2], "you").Err())
	expect(t, "what ran", fmt.Sprint(awaitLines(t, c, "greetings", 2)), "[good day all good day you]")
}

func TestAVariableChangedOnOneNodeIsRenderedOnAnother(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	writer, reader := c.Nodes[0], c.Nodes[1]
	writer.RunJob(harness.Job{
		ID: "app", On: reader, Script: "cat local/colour >> $OUT/colours; " + harness.Idle,
		Task: `template {
			data        = "{{ with nomadVar \"nomad/jobs/app\" }}{{ .colour }}{{ end }}\n"
			destination = "local/colour"
			splay       = "0s"
		}`,
	}.String(), "-detach")
	alloc := writer.AwaitAllocs("app", "pending", 1)[0].ID
	awaitOutput(t, writer, "alloc status "+alloc, "nomad/jobs/app")

	writer.Run("var", "put", "nomad/jobs/app", "colour=red")
	awaitLines(t, c, "colours", 1)
	writer.Run("var", "put", "-force", "nomad/jobs/app", "colour=green")
	expect(t, "what the task read at each start", fmt.Sprint(awaitLines(t, c, "colours", 2)), "[red green]")
	expect(t, "the file", writer.Run("alloc", "fs", alloc, "t/local/colour"), "green\n")

	// A change while the agent is down costs exactly one restart.
	awaitIdle(t, c, "app", 1)
	reader.Stop()
	writer.Run("var", "put", "-force", "nomad/jobs/app", "colour=blue")
	reader.Start()
	expect(t, "what the task read at each start", fmt.Sprint(awaitLines(t, c, "colours", 3)), "[red green blue]")
}
