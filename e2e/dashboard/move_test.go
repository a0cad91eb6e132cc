package dashboard_test

import (
	"testing"

	"caravan/e2e/harness"
)

func TestAMoveShowsItsProgress(t *testing.T) {
	t.Parallel()
	c := newCluster(t).Start()
	n := c.Nodes[0]
	const usesRows = "volume \"v\" {\ntype = \"host\"\nsource = \"rows\"\n}\n"
	n.Run("volume", "create", "-node", "n1", c.Write("rows.hcl", "type = \"host\"\nname = \"rows\""))
	n.RunJob(harness.Job{ID: "db", Group: usesRows}.String())
	// A move waits for batch work that uses the volume, so this one lasts until that is stopped.
	n.RunJob(harness.Job{ID: "backup", Type: "batch", Group: usesRows}.String())
	n.AwaitAllocs("backup", "running", 1)
	n.Run("job", "move", "-detach", "-node", "n2", "db")

	p := signedIn(t, n)
	p.visit("/ui/")
	p.sees("main", "Data on the move", "db.g[0]", "n1 to n2", "the last changes")
	n.Run("job", "stop", "backup")
	p.until(`!document.body.innerText.includes("Data on the move")`)
}
