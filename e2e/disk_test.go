package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/alloc/allocdir"
	"caravan/e2e/harness"
)

// onSmallDisk puts a node's data folder on a filesystem of its own.
func onSmallDisk(t *testing.T, n *harness.Node, options string) {
	t.Helper()
	harness.Must(t, n.Host.Shell(`mkdir "$1"; mount -t tmpfs -o "mode=711,$2" small "$1"`, n.DataDir, options))
}

// exhaustions are the ways to use up a disk: a script that fills the folder $1, and what status then says.
func exhaustions() map[string]struct{ fill, condition string } {
	return map[string]struct{ fill, condition string }{
		"space":  {`cat /dev/zero >> "$1/zeros" || true`, "disk-full"},
		"inodes": {`i=0; while true > "$1/$$-$i"; do i=$((i + 1)); done`, "inodes-full"},
	}
}

func TestANodeWithAFullDiskGoesOnAndRecovers(t *testing.T) {
	t.Parallel()
	for name, exhaustion := range exhaustions() {
		for _, size := range []int{1, 3} {
			t.Run(fmt.Sprintf("%s/%d nodes", name, size), func(t *testing.T) {
				t.Parallel()
				testFullDisk(t, harness.Hosts(t, size), exhaustion.fill, exhaustion.condition)
			})
		}
	}
}

func testFullDisk(t *testing.T, c *harness.Cluster, fill, condition string) {
	n := c.Nodes[0]
	onSmallDisk(t, n, "size=64m,nr_inodes=400")
	// The collector is kept from making room by itself, so that there is something for `agent gc` to do.
	n.Client = "gc_disk_usage_threshold = 100\ngc_inode_usage_threshold = 100"
	c.Start()
	n.RunJob(harness.Job{ID: "stays", On: n, Script: awaitFile("full") + "seq 20000; " + harness.Idle}.String())
	n.RunJob(harness.Job{ID: "goes", On: n}.String())
	stays, goes := n.AwaitAllocs("stays", "running", 1).IDs(), n.AwaitAllocs("goes", "running", 1).IDs()
	filler := n.DataDir + "/filler"
	harness.Must(t, n.Host.Shell(`mkdir "$1"; `+fill, filler))
	touch(c, "full")
	tasks := awaitIdle(t, c, "stays", 1) // it has said more than a pipe holds
	awaitOutput(t, n, "status -json", condition, "[exit 2]")
	acknowledged := writeUntilRefused(n, "before")
	n.Kill()
	n.Start()
	acknowledged = append(acknowledged, writeUntilRefused(n, "after")...)
	awaitOutput(t, n, "status -json", condition, "[exit 2]")

	n.Run("job", "stop", "goes")
	expect(t, "processes of the stopped job", len(c.Tasks("goes")), 0)
	expect(t, "how it ended", allocs(t, n, "goes").With("complete").IDs(), goes)
	n.Run("gc")
	// Only the note on its end may stay, for as long as the state cannot be written.
	left, _ := filepath.Glob(n.Path("allocs/" + goes + "/*"))
	left = slices.DeleteFunc(left, func(path string) bool { return filepath.Base(path) == allocdir.NoteFile })
	expect(t, "what is left of its folder", strings.Join(left, " "), "")

	harness.Must(t, n.Host.Shell(`rm -r "$1"`, filler))
	awaitOutput(t, n, "status", "calm", "[exit 0]")
	n.RunJob(harness.Job{ID: "later", On: n}.String())
	n.Run("gc")
	_, err := os.Stat(n.Path("allocs/" + goes))
	expect(t, "its folder is gone", os.IsNotExist(err), true)
	n.Kill()
	n.Start()
	expectText(t, n.Run("job", "inspect", "goes"), `"Stop": true`)
	for _, path := range acknowledged {
		_, _, err := n.API().Variables().Read(path, nil)
		harness.Must(t, err)
	}
	expect(t, "the allocs of the job that stayed", allocs(t, n, "stays").IDs(), stays)
	expectSameTasks(t, c, "stays", tasks)
	expect(t, "processes of the stopped job", len(c.Tasks("goes")), 0)
}

// writeUntilRefused writes more than the state file has spare, and returns the variables that were acknowledged.
func writeUntilRefused(n *harness.Node, prefix string) (paths []string) {
	for i := range 25 {
		variable := &nomad.Variable{Path: fmt.Sprint(prefix, "/", i), Items: nomad.VariableItems{"value": fmt.Sprintf("%060000d", i)}}
		if _, _, err := n.API().Variables().Create(variable, nil); err != nil {
			break
		}
		paths = append(paths, variable.Path)
	}
	return paths
}

func TestAStopOnAFullDiskOutlastsARestartOfEverything(t *testing.T) {
	t.Parallel()
	for name, exhaustion := range exhaustions() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Hosts(t, 1)
			n := c.Nodes[0]
			onSmallDisk(t, n, "size=64m,nr_inodes=400")
			c.Start()
			n.RunJob(harness.Job{ID: "stays"}.String())
			n.RunJob(harness.Job{ID: "goes", Count: 3}.String())
			tasks, goes := awaitIdle(t, c, "stays", 1), allocs(t, n, "goes").IDs()

			// Whatever room a step frees is taken at once, as by a process that has run away.
			for _, step := range []func(){func() { n.Run("job", "stop", "goes") }, n.KillPlugins, n.Stop, n.Start} {
				harness.Must(t, n.Host.Shell(`mkdir -p "$1"; `+exhaustion.fill, n.DataDir+"/filler"))
				step()
			}
			expectText(t, n.Run("job", "inspect", "goes"), `"Stop": true`)
			expect(t, "the complete allocs", allocs(t, n, "goes").With("complete").IDs(), goes)
			expectSameTasks(t, c, "stays", tasks)
			n.Run("job", "stop", "stays")
			expect(t, "processes of the stopped jobs", len(c.Tasks("stays"))+len(c.Tasks("goes")), 0)
		})
	}
}

func TestWorkOfferedJustAsTheDiskFillsIsNotBlamed(t *testing.T) {
	t.Parallel()
	for name, exhaustion := range exhaustions() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Hosts(t, 1)
			n := c.Nodes[0]
			onSmallDisk(t, n, "size=64m,nr_inodes=400")
			c.Start()
			filler := n.DataDir + "/filler"
			harness.Must(t, n.Host.Shell(`mkdir "$1"; `+exhaustion.fill, filler))
			n.RunJob(harness.Job{ID: "once", Type: "batch", Group: "reschedule { attempts = 0 }"}.String(), "-detach")
			awaitOutput(t, n, "status -json", exhaustion.condition)
			expect(t, "failed allocs", allocs(t, n, "once").With("failed").String(), "")

			harness.Must(t, n.Host.Shell(`rm -r "$1"`, filler))
			awaitIdle(t, c, "once", 1)
		})
	}
}

func TestDiskCapacityIsTheSameAfterARestart(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 1)
	n := c.Nodes[0]
	onSmallDisk(t, n, "size=400m")
	c.Start()
	capacity := func() int64 {
		node, err := harness.JSON[nomad.Node](n, "node", "status", "-self")
		harness.Must(t, err)
		return node.NodeResources.Disk.DiskMB
	}
	before := capacity()
	expect(t, "the capacity in MB", before, 400)

	// A tmpfs counts against the memory of whoever writes to it, so the test writes for the task.
	n.RunJob(harness.Job{ID: "db"}.String())
	alloc := n.AwaitAllocs("db", "running", 1)[0].ID
	harness.Must(t, n.Host.Shell(`head -c 200M /dev/zero > "$1/allocs/$2/t/local/data"`, n.DataDir, alloc))
	n.Stop()
	n.Start()
	expect(t, "the capacity in MB", capacity(), before)
}
