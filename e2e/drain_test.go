package e2e_test

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"caravan/e2e/harness"
)

func TestADrainedBatchAllocEndsCompleteAndIsNotReplaced(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	n := c.Nodes[0]
	const soon = "reschedule {\nattempts = 3\ninterval = \"1h\"\ndelay = \"5s\"\ndelay_function = \"constant\"\n}\n"
	n.RunJob(harness.Job{
		ID: "crunch", Type: "batch", Count: 5, Script: logStart + harness.Idle,
		Group: noRestarts + soon + harness.Task("second", harness.Idle, ""),
	}.String())
	awaitIdle(t, c, "crunch", 10)
	before := n.AwaitAllocs("crunch", "running", 5)
	drained := c.Nodes[slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return len(before.On(n)) == 2 })]

	n.Run("node", "drain", "-enable", "-deadline", "2s", drained.Name)
	expect(t, "the complete allocs", n.AwaitAllocs("crunch", "complete", 2).IDs(), before.On(drained).IDs())
	n.Run("node", "eligibility", "-enable", drained.Name)
	reconcile(n, "crunch")
	after := allocs(t, n, "crunch")
	if len(after) != 5 || len(after.With("running")) != 3 {
		t.Fatalf("want three running allocs beside the two complete ones, got:%s", after)
	}
	expectText(t, n.Run("job", "why", "crunch"), "deadline")
	awaitIdle(t, c, "crunch", 6)

	n.Run("alloc", "stop", after.With("running")[0].ID)
	awaitLines(t, c, "starts", 6)
	awaitIdle(t, c, "crunch", 6)[0].Signal(syscall.SIGKILL)
	n.AwaitAllocs("crunch", "failed", 1)
	awaitLines(t, c, "starts", 7)
	n.AwaitAllocs("crunch", "running", 3)
}

// logUpAndDown has each replica write +1 to the file "replicas" when it is up, and -1 when it is told to stop.
const logUpAndDown = `trap 'echo -1 >> $OUT/replicas; exit' INT TERM; echo +1 >> $OUT/replicas
	touch $NOMAD_TASK_DIR/up; sleep 7200 & wait`

// healthyOnceUp keeps a replica that is slow to write its +1 from counting as healthy before it has.
const healthyOnceUp = `service {
	name = "web"
	check {
		type     = "script"
		task     = "t"
		command  = "/bin/sh"
		args     = ["-c", "[ -e $NOMAD_TASK_DIR/up ] || exit 2"]
		interval = "1s"
		timeout  = "10s"
	}
}`

// expectNoDip replays what logUpAndDown wrote.
func expectNoDip(t *testing.T, lines []string, count int) {
	t.Helper()
	up := 0
	for i, line := range lines {
		change, _ := strconv.Atoi(line)
		up += change
		if i >= count && up < count {
			t.Fatalf("the replicas dipped to %d: %v", up, lines)
		}
	}
	expect(t, "replicas at the end", up, count)
}

func TestADrainAndARebalanceNeverDipBelowTheCount(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	n, drained := c.Nodes[0], c.Nodes[2]
	n.RunJob(harness.Job{ID: "web", Count: 6, Script: logUpAndDown, Group: healthyOnceUp}.String())
	awaitLines(t, c, "replicas", 6)

	n.Run("node", "drain", "-enable", "-deadline", "1h", drained.Name)
	expect(t, "processes on the drained node", len(drained.Tasks("web")), 0)
	expectNoDip(t, awaitLines(t, c, "replicas", 10), 6)
	expectText(t, n.Run("job", "why", "web"), "drain")

	n.Run("node", "drain", "-disable", drained.Name)
	n.Run("job", "rebalance", "web")
	expectNoDip(t, awaitLines(t, c, "replicas", 14), 6)
	running := n.AwaitAllocs("web", "running", 6)
	for _, each := range c.Nodes {
		expect(t, "replicas on "+each.Name, len(running.On(each)), 2)
	}
}

func TestStickyDataFollowsAnUpdateAndADrain(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	n := c.Nodes[0]
	// Each run adds its node to a diary in each place that is kept, and shows the test both.
	job := harness.Job{
		ID: "db", Group: "ephemeral_disk {\nsticky = true\nmigrate = true\n}",
		Script: `for diary in $NOMAD_ALLOC_DIR/data/diary local/diary; do echo $NODE >> $diary; done
			echo $(cat $NOMAD_ALLOC_DIR/data/diary) / $(cat local/diary) >> $OUT/diaries; ` + harness.Idle,
	}
	expectDiaries := func(nodes ...string) {
		t.Helper()
		diary := strings.Join(nodes, " ")
		expect(t, "the diaries", awaitLines(t, c, "diaries", len(nodes))[len(nodes)-1], diary+" / "+diary)
	}
	n.RunJob(job.String())
	home := n.AwaitAllocs("db", "running", 1)[0].NodeName
	expectDiaries(home)

	job.Script = "true; " + job.Script
	n.RunJob(job.String())
	expectDiaries(home, home)

	n.Run("node", "drain", "-enable", home)
	away := awaitIdle(t, c, "db", 1)[0].Getenv("NODE")
	if away == home {
		t.Fatalf("the alloc is still on %s", home)
	}
	expectDiaries(home, home, away)
}
