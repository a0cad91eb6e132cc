package e2e_test

import (
	"strings"
	"testing"

	"caravan/e2e/harness"
)

func TestTasksOutliveTheAgentAndThePlugin(t *testing.T) {
	t.Parallel()
	for name, victims := range map[string]struct{ agent, plugin bool }{
		"agent": {agent: true}, "plugin": {plugin: true}, "both": {agent: true, plugin: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Loopback(t, 1).Start()
			n := c.Nodes[0]
			n.RunJob(harness.Job{ID: "web", Script: "echo before; " + awaitFile("down") + "echo during; echo >&2 too; " +
				"echo >> $OUT/spoken; " + awaitFile("up") + "echo after; " + harness.Idle}.String())
			alloc := n.AwaitAllocs("web", "running", 1)[0].ID
			awaitOutput(t, n, "alloc logs "+alloc, "before")

			if victims.agent {
				n.Kill()
			}
			if victims.plugin {
				n.KillPlugins()
			}
			touch(c, "down")
			awaitLines(t, c, "spoken", 1)
			if victims.agent {
				n.Start()
			}
			touch(c, "up")

			awaitOutput(t, n, "alloc logs "+alloc, "after")
			expect(t, "the output", n.Run("alloc", "logs", alloc), "before\nduring\nafter\n")
			expect(t, "the error output", n.Run("alloc", "logs", "-stderr", alloc), "too\n")
			awaitIdle(t, c, "web", 1)
			expect(t, "the allocs", allocs(t, n, "web").IDs(), alloc)
			n.Run("job", "stop", "web")
			expect(t, "processes after the stop", len(c.Tasks("web")), 0)
		})
	}
}

// exitsOnCue runs a batch job that says goodbye and exits with a code when the file "exit" appears.
func exitsOnCue(t *testing.T, c *harness.Cluster, id, code string) (alloc string) {
	t.Helper()
	c.Nodes[0].RunJob(harness.Job{
		ID: id, Type: "batch", Script: awaitFile("exit") + "echo goodbye; exit " + code,
		Group: noRestarts + "reschedule { attempts = 0 }",
	}.String())
	return c.Nodes[0].AwaitAllocs(id, "running", 1)[0].ID
}

func TestAnExitWhileTheAgentIsDownKeepsItsCodeAndOutput(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	good, bad := exitsOnCue(t, c, "good", "0"), exitsOnCue(t, c, "bad", "7")
	n.Kill()
	touch(c, "exit")
	awaitIdle(t, c, "good", 0)
	awaitIdle(t, c, "bad", 0)
	n.Start()

	n.AwaitAllocs("good", "complete", 1)
	events := n.AwaitAllocs("bad", "failed", 1)[0].TaskStates["t"].Events
	var codes []string
	for _, event := range events {
		codes = append(codes, event.Details["exit_code"])
	}
	expect(t, "the exit codes in its events", strings.Join(codes, ""), "7")
	for job, alloc := range map[string]string{"good": good, "bad": bad} {
		expect(t, "the output", n.Run("alloc", "logs", alloc), "goodbye\n")
		expect(t, "the allocs", allocs(t, n, job).IDs(), alloc)
	}
}

func TestAFailureThatNoParentSawIsNeverASuccess(t *testing.T) {
	t.Parallel()
	for name, agentDown := range map[string]bool{"plugin": false, "both": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Loopback(t, 1).Start()
			n := c.Nodes[0]
			alloc := exitsOnCue(t, c, "bad", "7")
			if agentDown {
				n.Kill()
			}
			n.KillPlugins()
			touch(c, "exit")
			if agentDown {
				awaitIdle(t, c, "bad", 0)
				n.Start()
			}
			// Either the kernel still knew the code, or the work counts as interrupted and runs again to its true end.
			failed := n.AwaitAllocs("bad", "failed", 1)[0].ID
			all := allocs(t, n, "bad")
			if len(all.With("complete")) > 0 || failed != alloc && all.With("lost").IDs() != alloc {
				t.Fatalf("alloc %.8s exited with 7, but the allocs are:%s", alloc, all)
			}
		})
	}
}

func TestRestartingEveryAgentMovesNothing(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	c.Nodes[0].RunJob(harness.Job{ID: "web", Count: 3}.String())
	tasks, before := awaitIdle(t, c, "web", 3), allocs(t, c.Nodes[0], "web")
	for _, n := range c.Nodes {
		n.Stop()
		n.Start()
		c.AwaitWhole()
	}
	reconcile(c.Nodes[0], "web")
	expect(t, "the allocs", allocs(t, c.Nodes[0], "web").IDs(), before.IDs())
	expectSameTasks(t, c, "web", tasks)
}
