package e2e_test

import (
	"strings"
	"testing"

	"caravan/e2e/harness"
)

func TestARestartOfTheAgentKeepsARandomPasswordAndFollowsChanges(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	n.Run("var", "put", "nomad/jobs/db", "user=one")
	n.RunJob(harness.Job{ID: "db", Script: "cat local/login >> $OUT/logins; " + harness.Idle, Task: `
		template {
		  destination = "local/login"
		  splay       = "0s"
		  data        = "{{ (nomadVar \"nomad/jobs/db\").user }} {{ sprig_uuidv4 }}\n"
		}`}.String())
	before := awaitIdle(t, c, "db", 1)
	n.Stop()
	n.Start()
	alloc := n.AwaitAllocs("db", "running", 1)[0].ID
	expect(t, "the file", n.Run("alloc", "fs", alloc, "t/local/login"), c.Lines("logins")[0]+"\n")
	expect(t, "whether the digest is listed", strings.Contains(n.Run("alloc", "fs", alloc), ".caravan"), false)
	expectSameTasks(t, c, "db", before)

	// Had the restart of the agent counted as a change, the second start would have the first user too.
	n.Run("var", "put", "-force", "nomad/jobs/db", "user=two")
	expectText(t, awaitLines(t, c, "logins", 2)[1], "two ")
}
