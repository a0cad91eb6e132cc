package e2e_test

import (
	"os"
	"testing"

	"caravan/e2e/harness"
	"caravan/internal/lab"
)

func TestACopyOfADataFolderIsRefused(t *testing.T) {
	t.Parallel()
	for name, cluster := range map[string]func(testing.TB, int) *harness.Cluster{
		"on the same machine": harness.Loopback, "on another": harness.Hosts,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testCopy(t, cluster(t, 2).Start())
		})
	}
}

func testCopy(t *testing.T, c *harness.Cluster) {
	first, original := c.Nodes[0], c.Nodes[1]
	first.RunJob(harness.Job{ID: "db", On: original, Script: logStart + harness.Idle}.String())
	tasks, before := awaitIdle(t, c, "db", 1), allocs(t, first, "db")

	clone := c.Add()
	harness.Must(t, os.Mkdir(clone.DataDir, 0o711))
	original.Stop()
	for _, name := range []string{"node-id", "state.db"} {
		data, err := os.ReadFile(original.Path(name))
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(clone.Path(name), data, 0o600))
	}
	original.Start()
	harness.Until(t, "the original to be back", func() error { return first.Sees(2) })

	clone.Launch()
	expect(t, "the copy's exit code, which tells systemd not to try again", clone.Wait(), 78)
	expectText(t, clone.Log(), "is a copy", "empty the data folder")
	harness.Must(t, first.Sees(2))
	reconcile(first, "db")
	expect(t, "the allocs", allocs(t, first, "db").With("running").IDs(), before.IDs())
	expectSameTasks(t, c, "db", tasks)
	expect(t, "starts of the original's task", len(c.Lines("starts")), 1)
}

func TestEveryNodeComesBackWithANewAddressWhileOneJoinNameResolves(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 3)
	seed := c.Nodes[0]
	boot := func() {
		hosts := c.Write("hosts", seed.Addr.String()+" seed.test\n")
		for _, n := range c.Nodes {
			n.Join = []string{"seed.test:14648"}
			harness.Must(t, n.Host.Shell(`mount --bind "$1" /etc/hosts`, hosts))
		}
		c.Start()
	}
	boot()
	seed.RunJob(harness.Job{ID: "web", Count: 3}.String())
	seed.RunJob(harness.Job{ID: "db"}.String())
	web, db, before := awaitIdle(t, c, "web", 3), awaitIdle(t, c, "db", 1), allocs(t, seed, "web")

	for _, n := range c.Nodes {
		n.Stop()
	}
	for i, n := range c.Nodes {
		n.Addr = lab.Address(uint8(101 + i))
		harness.Must(t, n.Host.Shell(`ip address flush dev eth0; ip address add "$1/24" dev eth0`, n.Addr.String()))
	}
	boot()
	for _, n := range c.Nodes {
		awaitOutput(t, seed, "node status -json "+n.Name, n.ID(), n.Addr.String())
	}
	reconcile(seed, "web")
	expect(t, "the allocs", allocs(t, seed, "web").IDs(), before.IDs())
	expectSameTasks(t, c, "web", web)
	expectSameTasks(t, c, "db", db)
}

func TestForgettingANodeFreesTheWorkHeldForIt(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 3).Start()
	n, gone := c.Nodes[0], c.Nodes[2]
	n.RunJob(harness.Job{ID: "db", Group: "disconnect { replace = false }\n" + harness.Affinity(gone, 100)}.String())
	n.RunJob(harness.Job{ID: "web", Count: 3}.String())
	expect(t, "where db runs", awaitIdle(t, c, "db", 1)[0].Getenv("NODE"), gone.Name)

	gone.PowerOff()
	awaitIdle(t, c, "web", 3)
	remedy := "agent node forget " + gone.Name
	awaitOutput(t, n, "status", "job db", remedy, "[exit 2]")
	awaitOutput(t, c.Nodes[1], "job why db", remedy)
	expect(t, "copies of db while it is held", len(c.Tasks("db")), 0)

	n.Run("node", "forget", gone.Name)
	db := awaitIdle(t, c, "db", 1)
	awaitOutput(t, n, "status", "2 of 2 nodes reachable", "[exit 0]")

	// If it was not gone for good after all, it comes back without its old work.
	gone.Start()
	c.AwaitWhole()
	gone.AwaitAllocs("db", "running", 1)
	awaitIdle(t, c, "web", 3)
	expectSameTasks(t, c, "db", db)
}

func TestAMinorityHoldsItsSingletonsUntilThePartitionHeals(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 3).Start()
	alone, home := c.Nodes[0], c.Nodes[1]
	alone.RunJob(harness.Job{ID: "db", Group: harness.Affinity(home, 100)}.String())
	alone.RunJob(harness.Job{ID: "web", Count: 3}.String())
	db := awaitIdle(t, c, "db", 1)

	c.Partition(c.Nodes[:1], c.Nodes[1:])
	awaitIdle(t, c, "web", 6)
	awaitOutput(t, alone, "status", "no majority", "job db")
	alone.Run("var", "put", "written", "by=minority")

	c.Partition()
	c.AwaitWhole()
	awaitIdle(t, c, "web", 3)
	awaitOutput(t, home, "var get -item by written", "minority")
	expectSameTasks(t, c, "db", db)
}
