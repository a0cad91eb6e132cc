package e2e_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"caravan/api/wire"
	"caravan/e2e/harness"
	"caravan/internal/lab"
)

const stickyDisk = "ephemeral_disk {\nsticky = true\nsize = 10\n}\n"

// keepsDiary returns a script that adds its node's name to a diary in a folder, and copies all of that to "diaries".
func keepsDiary(folder string) string {
	return fmt.Sprintf("cd %s; echo $NODE >> diary; echo $(cat diary) >> $OUT/diaries; ", folder)
}

const onStickyDisk = "$NOMAD_ALLOC_DIR/data"

// expectDiary waits for a start of a task that keeps a diary, and checks what it has found there and added.
func expectDiary(t *testing.T, c *harness.Cluster, start int, want string) {
	t.Helper()
	expect(t, fmt.Sprint("the diary at start ", start), awaitLines(t, c, "diaries", start)[start-1], want)
}

func listData(t *testing.T, n *harness.Node) []wire.Data {
	t.Helper()
	all, err := harness.JSON[[]wire.Data](n, "volume", "status")
	harness.Must(t, err)
	return all
}

// awaitData waits until the cluster's copies are exactly these, each given as "NAME on NODE: STATE".
func awaitData(t *testing.T, n *harness.Node, want ...string) (all []wire.Data) {
	t.Helper()
	harness.Until(t, "the list of data", func() error {
		var got []string
		all = listData(t, n)
		for _, d := range all {
			got = append(got, fmt.Sprintf("%s on %s: %s", d.Name, d.NodeName, d.State))
		}
		return harness.Equal(strings.Join(got, "; "), strings.Join(want, "; "))
	})
	return all
}

func createVolume(c *harness.Cluster, spec string, flags ...string) harness.Result {
	file := c.Write("volume.hcl", "type = \"host\"\n"+spec)
	return c.Nodes[0].Try(slices.Concat([]string{"volume", "create"}, flags, []string{file})...)
}

// tarOf writes a tar of files, given as names and contents in turn, and returns its path.
func tarOf(t *testing.T, c *harness.Cluster, files ...string) string {
	t.Helper()
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for file := range slices.Chunk(files, 2) {
		header := &tar.Header{Name: file[0], Mode: 0o644, Size: int64(len(file[1])), Uid: os.Getuid(), Gid: os.Getgid()}
		harness.Must(t, w.WriteHeader(header))
		_, err := io.WriteString(w, file[1])
		harness.Must(t, err)
	}
	harness.Must(t, w.Close())
	return c.Write("made.tar", packed.String())
}

// filesIn returns the contents of the ordinary files of a tar, by name.
func filesIn(t *testing.T, packed string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for r := tar.NewReader(strings.NewReader(packed)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		harness.Must(t, err)
		content, err := io.ReadAll(r)
		harness.Must(t, err)
		if header.Typeflag == tar.TypeReg {
			files[filepath.Clean(header.Name)] = string(content)
		}
	}
}

func TestAVolumeThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2)
	c.Nodes[1].Client = fmt.Sprintf("host_volume \"taken\" { path = %q }", c.Out)
	n := c.Start().Nodes[0]
	harness.Must(t, createVolume(c, `name = "taken"`).Err())
	for spec, cause := range map[string]string{
		`name = "taken"`:                                                                "n1: it has a volume of that name already",
		"name = \"taken\"\nnode_id = \"n2\"":                                            "its config has a host_volume of that name",
		`name = ""`:                                                                     "needs a name",
		"name = \"a\"\nplugin_id = \"lvm\"":                                             `no plugin "lvm"`,
		"name = \"a\"\nnode_pool = \"far\"":                                             `asks for "far"`,
		"name = \"a\"\ncapacity_min = \"lots\"":                                         "is not a size",
		"name = \"a\"\ncapacity_min = \"900PB\"":                                        "to spare",
		"name = \"a\"\nid = \"abc\"":                                                    "not found",
		"name = \"a\"\ncapacity_min = \"2G\"\ncapacity_max = \"1G\"":                    "at least capacity_min",
		"name = \"a\"\nparameters { mode = \"0999\" }":                                  "not an octal number",
		"name = \"a\"\nparameters = { owner = \"me\" }":                                 `no parameter "owner"`,
		"name = \"a\"\ncapability { attachment_mode = \"block-device\" }":               "file-system",
		"name = \"a\"\nconstraint {\nattribute = \"${node.class}\"\nvalue = \"big\"\n}": "does not meet ${node.class} = big",
	} {
		expectRefusal(t, createVolume(c, spec), cause)
	}
	awaitData(t, n, "taken on n1: not in use")
	expectText(t, n.Run("volume", "status", "-node-pool", "default"), "taken")
	expectText(t, n.Run("volume", "status", "-node", "n2"), "No data")
}

func TestEachIndexStaysWithItsOwnVolume(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	n := c.Nodes[0]
	for index := range 2 {
		harness.Must(t, createVolume(c, fmt.Sprintf("name = \"rows[%d]\"\nparameters { mode = \"0750\" }", index)).Err())
	}
	info, err := os.Stat(awaitData(t, n, "rows[0] on n1: not in use", "rows[1] on n2: not in use")[0].Path)
	harness.Must(t, err)
	expect(t, "the folder's mode", info.Mode().Perm(), 0o750)
	n.Run("volume", "import", "rows[1]", tarOf(t, c, "table", "second"))

	n.RunJob(harness.Job{ID: "db", Count: 2, Group: "volume \"v\" {\ntype = \"host\"\nsource = \"rows\"\nper_alloc = true\n}"}.String())
	awaitData(t, n, "rows[0] on n1: in use", "rows[1] on n2: in use")
	expectRefusal(t, n.Try("volume", "delete", "rows[1]"), "in use by db.g[1]")

	expectText(t, n.Run("job", "move", "-index", "1", "-node", "n3", "db"), "db.g[1] moves from node n2 to node n3", "runs on node n3")
	moved := awaitData(t, n, "rows[0] on n1: in use", "rows[1] on n3: in use")[1]
	expect(t, "the table", filesIn(t, n.Run("volume", "export", "-pause", string(moved.VolumeID)))["table"], "second")

	n.Run("job", "stop", "-purge", "db")
	awaitData(t, n, "rows[0] on n1: not in use", "rows[1] on n3: not in use")
	expectText(t, n.Run("volume", "delete", "rows[1]"), "Deleted")
	awaitData(t, n, "rows[0] on n1: not in use")
	if _, err := os.Stat(moved.Path); err == nil {
		t.Fatal("the volume's folder is still there")
	}
}

func TestAStickyDiskIsExportedAndImportedThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	n, disk := c.Nodes[0], "db.g[0]"
	script := keepsDiary(onStickyDisk) + "head -c 3000000 /dev/urandom > ballast; " + harness.Idle
	n.RunJob(harness.Job{ID: "db", On: c.Nodes[1], Script: script, Group: stickyDisk}.String())
	awaitIdle(t, c, "db", 1)
	if size := listData(t, n)[0].Bytes; size == nil || *size < 3000000 {
		t.Fatalf("the disk's size is given as %v", size)
	}
	expectRefusal(t, n.Try("volume", "export", disk), "in use", "-pause")
	n.Run("volume", "export", "-pause", disk, "backup.tar")
	expectRefusal(t, n.Try("volume", "import", "-overwrite", disk, "backup.tar"), "in use")

	n.Run("job", "restart", "-yes", "db")
	expectDiary(t, c, 2, "n2 n2")
	n.Run("job", "stop", "db")
	awaitData(t, n, disk+" on n2: not in use")
	backup, err := os.ReadFile(filepath.Join(c.Dir, "backup.tar"))
	harness.Must(t, err)
	expectRefusal(t, n.Try("volume", "import", disk, "backup.tar"), "not empty", "-overwrite")
	for _, bad := range []struct {
		file  func() string
		cause string
	}{
		{func() string { return c.Write("half.tar", string(backup[:len(backup)/2])) }, "is as it was"},
		{func() string { return c.Write("text.tar", strings.Repeat("no tar ", 2000000)) }, "is as it was"},
		{func() string { return tarOf(t, c, "../../escaped", "x") }, "is as it was"},
		{func() string { return tarOf(t, c, "diary", "x") }, "only the folders alloc/data"},
	} {
		expectRefusal(t, n.Try("volume", "import", "-overwrite", disk, bad.file()), bad.cause)
	}
	expect(t, "the diary after the refusals", filesIn(t, n.Run("volume", "export", disk))["alloc/data/diary"], "n2\nn2\n")

	n.Run("volume", "import", "-overwrite", disk, "backup.tar")
	n.Run("job", "start", "db")
	expectDiary(t, c, 3, "n2 n2")
}

func TestAPausedTaskIsThawedWhateverHappens(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	script := "head -c 8000000 /dev/urandom > " + onStickyDisk + "/ballast; sleep 7200 & " + harness.Idle
	n.RunJob(harness.Job{ID: "db", Script: script, Group: stickyDisk}.String())
	tasks := awaitIdle(t, c, "db", 2)
	awaitFrozen := func(want bool) {
		t.Helper()
		harness.Until(t, fmt.Sprint("frozen to be ", want), func() error {
			return harness.Equal(slices.ContainsFunc(tasks, func(p lab.Process) bool {
				return strings.Contains(p.Read("status"), "T (stopped)") != want
			}), false)
		})
	}
	// Nothing reads the tar, so the export stays where it is until the mishap.
	interrupt := func(mishap func(client *os.Process)) {
		t.Helper()
		export := n.Command("volume", "export", "-pause", "db.g[0]")
		out, err := export.StdoutPipe()
		harness.Must(t, errors.Join(err, export.Start()))
		_, err = out.Read(make([]byte, 1))
		harness.Must(t, err)
		awaitFrozen(true)
		mishap(export.Process)
		awaitFrozen(false)
		_, _ = io.Copy(io.Discard, out) // how it has ended is all that counts
		if export.Wait() == nil {
			t.Fatal("an export whose pause was cut short has succeeded")
		}
	}
	interrupt(func(client *os.Process) { harness.Must(t, client.Kill()) })
	interrupt(func(*os.Process) { n.Kill() })
	n.Start()
	interrupt(func(*os.Process) { n.KillPlugins() })
	interrupt(func(*os.Process) {
		n.Signal(syscall.SIGSTOP)
		n.KillPlugins()
		n.Kill()
		n.Start()
	})
	expectSameTasks(t, c, "db", tasks)
	interrupt(func(*os.Process) { n.Run("job", "stop", "-detach", "db") })
}

const usesRows = "volume \"v\" {\ntype = \"host\"\nsource = \"rows\"\n}\n"

func TestAJobGoesOnFromABackupWhenItsNodeIsGone(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	n, lost := c.Nodes[0], c.Nodes[2]
	harness.Must(t, createVolume(c, `name = "rows"`, "-node", lost.Name).Err())
	n.RunJob(harness.Job{ID: "db", Group: usesRows}.String())
	awaitData(t, n, "rows on n3: in use")
	lost.Crash()
	awaitOutput(t, n, "volume status", "n3 (unreachable)")
	expectRefusal(t, n.Try("volume", "delete", "rows"), "in use", "agent node forget n3")

	n.Run("node", "forget", lost.Name)
	n.Run("job", "stop", "db")
	n.Run("volume", "delete", "rows")
	harness.Must(t, createVolume(c, `name = "rows"`).Err())
	n.Run("volume", "import", "rows", tarOf(t, c, "table", "saved"))
	n.Run("job", "start", "db")
	awaitData(t, n, "rows on n1: in use")
	expect(t, "the table", filesIn(t, n.Run("volume", "export", "-pause", "rows"))["table"], "saved")
}

func TestStatusIsNotGreenWhileDataIsInDoubt(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 2).Start()
	first, second := c.Nodes[0], c.Nodes[1]
	c.Partition(c.Nodes[:1], c.Nodes[1:])
	for _, n := range c.Nodes {
		awaitOutput(t, n, "status", "1 of 2 nodes reachable", "unreachable")
		n.RunJob(harness.Job{ID: "db", Group: stickyDisk}.String())
	}
	c.Partition()
	rival := awaitData(t, first, "db.g[0] on n1: in use", "db.g[0] on n2: outranked")[1]
	awaitOutput(t, first, "status -strict", "a second copy of the sticky disk of db.g[0]", "[exit 2]")
	harness.Until(t, "the rival's deletion", func() error { return first.Try("volume", "delete", string(rival.ID)).Err() })
	harness.Until(t, "a green status", func() error { return first.Try("status", "-strict").Err() })

	second.Stop()
	harness.Must(t, os.MkdirAll(second.Path("data/nameless/files"), 0o700))
	second.Start()
	awaitOutput(t, first, "status -strict", "node n2", "cannot be accounted for", "[exit 2]")
}
