package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"caravan/e2e/harness"
)

func TestAJobMovesWithItsDataOrOnRequestWithout(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	n, home := c.Nodes[0], c.Nodes[2]
	n.RunJob(harness.Job{ID: "db", Script: keepsDiary(onStickyDisk) + harness.Idle, Group: stickyDisk + harness.Affinity(c.Nodes[1], 100)}.String())
	expectDiary(t, c, 1, "n2")
	expectRefusal(t, n.Try("job", "move", "-group", "none", "db"), `no group "none"`)
	n.Run("job", "move", "-node", home.Name, "db")
	expectDiary(t, c, 2, "n2 n3")
	awaitData(t, n, "db.g[0] on n3: in use")

	home.Crash()
	for _, command := range []string{"job why db", "job status db", "status -strict"} {
		awaitOutput(t, n, command, "is on node n3", "agent job move -without-data db")
	}
	expect(t, "the exit code of status", n.Try("status", "-strict").Code, 2)
	expectRefusal(t, n.Try("job", "move", "db"), "cannot be reached", "-without-data")
	expectText(t, n.Try("job", "move", "-without-data", "db").String(), "where it is kept", "not confirmed")
	expectText(t, n.Run("job", "move", "-without-data", "-yes", "-node", "n1", "db"), "starts on node n1, empty")
	expectDiary(t, c, 3, "n1")

	home.Start()
	awaitData(t, n, "db.g[0] on n1: in use", "db.g[0] on n3: left behind")
	c.AwaitWhole()
	expectText(t, n.Run("job", "move", "-without-data", "-yes", "-node", home.Name, "db"), "on the older copy that is there")
	expectDiary(t, c, 4, "n2 n3 n3")

	// Deleting by name never reaches what was left behind.
	n.Run("job", "stop", "db")
	left := awaitData(t, n, "db.g[0] on n3: not in use", "db.g[0] on n1: left behind")[1]
	expectText(t, n.Run("job", "move", "-node", "n2", "db"), "waits for its next start")
	n.Run("volume", "delete", "db.g[0]")
	expectRefusal(t, n.Try("volume", "delete", "db.g[0]"), "left behind", string(left.ID[:8]))
	n.Run("volume", "delete", string(left.ID[:8]))
	awaitData(t, n)
}

func TestAPlanSaysWhenWorkWouldPartFromItsData(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	n := c.Nodes[0]
	n.RunJob(harness.Job{ID: "db", On: n, Group: stickyDisk}.String())
	awaitData(t, n, "db.g[0] on n1: in use")
	expectText(t, n.TryJob("plan", harness.Job{ID: "db", On: n}.String()).String(), "no longer use the sticky disk of db.g[0]", "kept on node n1")
	elsewhere := harness.Job{ID: "db", On: c.Nodes[1], Group: stickyDisk}.String()
	for _, verb := range []string{"plan", "run"} {
		expectText(t, n.TryJob(verb, elsewhere).String(), "is on node n1, which cannot take it", "agent job move db")
	}
	n.Run("job", "move", "db")
	awaitData(t, n, "db.g[0] on n2: in use")
}

func TestAMoveToAFullDiskFailsAndTheWorkGoesOnAtHome(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 2)
	n, small := c.Nodes[0], c.Nodes[1]
	onSmallDisk(t, small, "size=64m")
	c.Start()
	script := keepsDiary(onStickyDisk) + "[ -e big ] || head -c 80000000 /dev/urandom > big; " + harness.Idle
	n.RunJob(harness.Job{ID: "db", Script: script, Group: stickyDisk + harness.Affinity(n, 100)}.String())
	tasks := awaitIdle(t, c, "db", 1)

	expectRefusal(t, n.Try("job", "move", "-node", small.Name, "db"), "did not move to node n2", "to spare")
	expectSameTasks(t, c, "db", tasks)
	data := awaitData(t, n, "db.g[0] on n1: in use")[0]

	expectText(t, n.Try("node", "drain", "-enable", "-deadline", "8s", n.Name).String(), "did not reach n2", "to spare", "still has data")
	harness.Until(t, "the disk to be let go of", func() error { return os.Truncate(filepath.Join(data.Path, "alloc/data/big"), 55000000) })
	n.Run("node", "eligibility", "-enable", n.Name)
	expectDiary(t, c, 2, "n1 n1")

	n.Run("job", "move", "db")
	expectDiary(t, c, 3, "n1 n1 n2")
	awaitOutput(t, small, "status -json", "disk-high", "the sticky disk of db.g[0] takes 52.5 MiB")
}

func TestWorkWaitsWhileItsPathIsNotMounted(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 2)
	n, disk, path := c.Nodes[0], filepath.Join(c.Dir, "disk"), filepath.Join(c.Dir, "srv")
	mount := func(script string) { harness.Must(t, n.Host.Shell(script, disk, path)) }
	mount(`mkdir "$1" "$2"; mount -t tmpfs disk "$1"; mount --bind "$1" "$2"`)
	for _, node := range c.Nodes {
		node.Client = fmt.Sprintf("host_volume \"srv\" { path = %q }", path)
	}
	c.Start()
	n.RunJob(harness.Job{
		ID: "db", Script: keepsDiary(path) + harness.Idle, Group: "volume \"v\" {\ntype = \"host\"\nsource = \"srv\"\n}\n" + harness.Affinity(n, 100),
	}.String())
	expectDiary(t, c, 1, "n1")
	expectRefusal(t, n.Try("job", "move", "db"), "is fixed on node n1")
	expectRefusal(t, n.Try("volume", "export", "-pause", "srv"), "not in Caravan's own folder")
	expectText(t, n.Run("node", "drain", "-enable", "-deadline", "1s", n.Name), `volume "srv"`, "stops at the deadline and waits")

	mount(`umount "$2"`)
	n.Run("node", "eligibility", "-enable", n.Name)
	for _, command := range []string{"job why db", "job status db", "status -strict"} {
		awaitOutput(t, c.Nodes[1], command, "was on tmpfs", "mount it again")
	}
	expect(t, "the exit code of status", c.Nodes[1].Try("status", "-strict").Code, 2)
	mount(`mount --bind "$1" "$2"`)
	expectDiary(t, c, 2, "n1 n1")

	n.Run("job", "stop", "db")
	awaitData(t, n, "srv on n1: not in use")
	mount(`umount "$2"`)
	n.Run("job", "start", "-detach", "db")
	awaitOutput(t, n, "job status db", "mount it again")
	expectText(t, n.Run("job", "move", "-without-data", "-yes", "-node", n.Name, "db"), "on whatever is there", "runs on node n1")
	expectDiary(t, c, 3, "n1")

	n.Run("job", "stop", "db")
	id := string(awaitData(t, n, "srv on n1: not in use")[0].ID)
	expectText(t, n.Try("volume", "delete", id[:2]).String(), "no piece of data matches")
	expectText(t, n.Run("volume", "delete", "srv"), "files are still there")
	awaitData(t, n)
	mount(`test -s "$2/diary"`)
}

func TestADrainShowsHowFarAMoveHasComeAndWhatStays(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 2).Start()
	n := c.Nodes[0]
	for _, id := range []string{"idle", "db"} {
		script := "[ $NODE$NOMAD_JOB_ID != n1db ] || head -c 4000000 /dev/urandom > " + onStickyDisk + "/big; " + harness.Idle
		n.RunJob(harness.Job{ID: id, Script: script, Group: stickyDisk + harness.Affinity(n, 100)}.String())
		awaitIdle(t, c, id, 1)
	}
	n.Run("job", "stop", "idle")
	harness.Must(t, n.Host.Shell("tc qdisc add dev eth0 root tbf rate 8mbit burst 64k latency 50ms"))
	expectText(t, n.Try("node", "drain", "-enable", n.Name).String(),
		"the sticky disk of idle.g[0]: its job idle is stopped", "its successor on n2 waits for the data", "of 3.8 MiB)", "is drained")
	awaitData(t, n, "db.g[0] on n2: in use", "idle.g[0] on n1: not in use")
}
