package isolated

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/plugin"
	"caravan/drivers/supervisor/supervisortest"
	"caravan/internal/rig"
	"caravan/model"
)

const nobodyID = 65534

// TestMain gives the tests a network and mounts of their own, since they change both.
func TestMain(m *testing.M) {
	supervisortest.ServeIfPlugin(Descriptor())
	const inside = "CARAVAN_TEST_IN_NAMESPACES"
	switch {
	case os.Geteuid() != 0:
	case os.Getenv(inside) == "":
		tests := exec.Command("/proc/self/exe", os.Args[1:]...)
		tests.Env, tests.Stdout, tests.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
		tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
		exitIf(tests.Run())
		return
	default:
		exitIf(netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}))
		exitIf(mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, "")) // as under systemd, where a careless mount spreads
	}
	m.Run()
}

func exitIf(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestElsewhereWithoutRoot(t *testing.T) { supervisortest.RunWithoutRoot(t) }

func TestElsewhereOnCgroupV2(t *testing.T) { supervisortest.RunOnCgroupV2(t, "Lookups", "Tini") }

type node struct {
	*supervisortest.Node
	tb testing.TB
}

func newNode(tb testing.TB, options Options) *node { return newNodeIn(tb, "", options) }

func newNodeIn(tb testing.TB, dir string, options Options) *node {
	rig.NeedRoot(tb)
	options.Node = model.NewID[model.NodeID]()
	n := &node{supervisortest.NewNode(tb, options.Node, plugin.Config{Name: model.Exec, Dir: dir, Options: options, Resolves: true}), tb}
	if status := n.Status(); !status.Healthy {
		rig.Missing(tb, "a machine for the exec driver, which "+status.Description)
	}
	n.Limits = true
	return n
}

// task makes a task whose folders are its user's, as the agent does.
func (n *node) task(script string, mounts ...drivers.Mount) *drivertest.Task {
	task := n.Task(n.tb, script)
	task.Spec.Mounts = mounts
	for _, name := range []string{"alloc", "main", "main/local", "main/secrets", "main/tmp"} {
		must(n.tb, os.Chown(filepath.Join(task.Spec.AllocDir, name), nobodyID, nobodyID))
	}
	return task
}

// expect runs a task, and compares the words that it prints.
func (n *node) expect(task *drivertest.Task, want string) {
	n.tb.Helper()
	drivertest.Equal(n.tb, "output", strings.Join(strings.Fields(supervisortest.Output(n.tb, task)), " "), want)
}

// refuses starts a task that must fail to, for a reason.
func (n *node) refuses(task *drivertest.Task, reason string) {
	n.tb.Helper()
	_, err := n.Driver.Start(drivertest.Context(n.tb), task.Spec, func(string) {})
	if err == nil || !strings.Contains(err.Error(), reason) {
		n.tb.Errorf("got %v, want a refusal with %q", err, reason)
	}
}

// inside runs a script in a running task, and returns all that it prints.
func (n *node) inside(task *drivertest.Task, script string) string {
	n.tb.Helper()
	var output strings.Builder
	command := drivers.Command{Argv: []string{"sh", "-c", "exec 2>&1; " + script}, Stdout: &output}
	_, err := n.Driver.Exec(drivertest.Context(n.tb), task.Spec.ID, command)
	must(n.tb, err)
	return strings.Join(strings.Fields(output.String()), " ")
}

// withSystemFolders adds to the folders that a shell needs.
func withSystemFolders(source, target string) map[string]string {
	return map[string]string{"/bin": "/bin", "/etc": "/etc", "/lib": "/lib", "/lib64": "/lib64", "/usr": "/usr", source: target}
}

// write puts a file in place as templates are, by renaming it over the old.
func write(tb testing.TB, path, text string) {
	tb.Helper()
	must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	must(tb, os.WriteFile(path+".new", []byte(text+"\n"), 0o644))
	must(tb, os.Rename(path+".new", path))
}

func openFolder(tb testing.TB) string {
	dir := tb.TempDir()
	must(tb, os.Chmod(dir, 0o777))
	return dir
}

func mountForTest(tb testing.TB, source, target, kind string, flags uintptr) {
	tb.Helper()
	must(tb, os.MkdirAll(target, 0o755))
	must(tb, mount(source, target, kind, flags, ""))
	tb.Cleanup(func() { must(tb, syscall.Unmount(target, syscall.MNT_DETACH)) })
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
