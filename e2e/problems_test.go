package e2e_test

import (
	"testing"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func TestAFailureOnOneNodeIsQuotedByAnotherUntilItIsAcknowledged(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	n := c.Nodes[0]
	n.RunJob(harness.Job{ID: "backup", Type: "batch", Script: "echo no such bucket >&2; exit 3", Group: noRetries, On: c.Nodes[1]}.String(), "-detach")
	for _, command := range []string{"status", "job status backup", "job why backup"} {
		awaitOutput(t, n, command, "job backup", "Exit Code: 3", "| no such bucket")
	}
	awaitOutput(t, n, "status -strict", "job backup", "[exit 2]")
	n.Run("problem", "ack", n.Run("problem", "list", "-t", `{{ range . }}{{ if .JobID }}{{ .ID }}{{ end }}{{ end }}`)[:8])
	awaitOutput(t, c.Nodes[1], "status", "1 problem acknowledged")
}

func TestAKillForMemoryNamesTheLimitAndThePeak(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	n := harness.Loopback(t, 1).Start().Nodes[0]
	n.RunJob(harness.Job{ID: "hog", Script: "exec tail /dev/zero"}.String(), "-detach")
	awaitOutput(t, n, "status -strict", "job hog", "ran out of memory", "a limit of", "and a peak of", "[exit 2]")
}
