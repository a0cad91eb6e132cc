package isolated

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/drivers/supervisor/supervisortest"
	"caravan/internal/rig"
)

func TestVolumes(t *testing.T) {
	n, data, settings := newNode(t, Options{}), openFolder(t), openFolder(t)
	write(t, settings+"/file", "setting")
	mountForTest(t, "tmpfs", settings+"/nested", "tmpfs", 0)
	n.expect(n.task(`exec 2>/dev/null; echo kept > /data/file; cat /etc/app/d/file /data/inner/file /etc/one
		touch /etc/app/d/new || touch /etc/app/d/nested/new || echo read-only; grep -c ^nobody: /etc/passwd`,
		drivers.Mount{HostPath: settings, TaskPath: "/data/inner"},
		drivers.Mount{HostPath: data, TaskPath: "/data"},
		drivers.Mount{HostPath: settings, TaskPath: "/etc/app/d", ReadOnly: true},
		drivers.Mount{HostPath: settings + "/file", TaskPath: "/etc/one"},
	), "setting setting setting read-only 1")
	kept, err := os.ReadFile(data + "/file")
	must(t, err)
	drivertest.Equal(t, "the volume's file", string(kept), "kept\n")
	n.refuses(n.task("", drivers.Mount{HostPath: data + "/gone", TaskPath: "/data"}), "no such file")
}

func TestAVolumeThatIsClosedToTheUserIsExplained(t *testing.T) {
	n := newNode(t, Options{})
	task := n.task("", drivers.Mount{HostPath: t.TempDir(), TaskPath: "/closed"}, drivers.Mount{HostPath: openFolder(t), TaskPath: "/open"})
	var said string
	_, err := n.Driver.Start(drivertest.Context(t), task.Spec, func(message string) { said += message })
	must(t, err)
	if !strings.Contains(said, "may not write to /closed") || strings.Contains(said, "/open") {
		t.Fatalf("the driver said %q", said)
	}
}

func TestOnlyHostToTaskSeesLaterMounts(t *testing.T) {
	n, volume := newNode(t, Options{}), openFolder(t)
	task := n.task(drivertest.Idle, drivers.Mount{HostPath: volume, TaskPath: "/a"}, drivers.Mount{HostPath: volume, TaskPath: "/b", Propagation: "host-to-task"})
	task.Start()
	mountForTest(t, "tmpfs", volume+"/disk", "tmpfs", 0)
	write(t, volume+"/disk/file", "")
	drivertest.Equal(t, "seen", n.inside(task, "echo /[ab]/disk/*"), "/b/disk/file")
}

func TestATasksOwnFilesShowInSystemFolders(t *testing.T) {
	host := openFolder(t)
	write(t, host+"/app/kept", "host")
	write(t, host+"/app/replaced", "host")
	write(t, host+"/closed/key", "host")
	must(t, os.Chmod(host+"/closed", 0o700))
	n := newNode(t, Options{SystemFolders: withSystemFolders(host, "/opt")})
	task := n.task(drivertest.Idle, drivers.Mount{HostPath: host + "/app", TaskPath: "/opt/new/volume"})
	own := filepath.Join(task.Spec.AllocDir, "main")
	for _, name := range []string{"opt/app/replaced", "opt/new/file", "opt/closed/file", "etc/resolv.conf"} {
		write(t, filepath.Join(own, name), "own")
	}
	task.Start()
	drivertest.Equal(t, "files", n.inside(task, "cd /opt; cat app/kept app/replaced new/file new/volume/kept /etc/resolv.conf"), "host own own host own")
	drivertest.Equal(t, "a closed folder", n.inside(task, "cat /opt/closed/key 2>/dev/null || echo closed"), "closed")
	write(t, own+"/opt/app/replaced", "again")
	drivertest.Equal(t, "a file that was rendered again", n.inside(task, "cat /opt/app/replaced"), "again")
}

func TestAChrootEnvOfOneFile(t *testing.T) {
	busybox := rig.NeedProgram(t, "busybox")
	n := newNode(t, Options{SystemFolders: map[string]string{busybox: "/bin/sh", "/no/such/folder": "/none"}})
	n.expect(n.task("echo /* /bin/* /etc/*"), "/alloc /bin /dev /etc /local /proc /secrets /sys /tmp /bin/sh /etc/resolv.conf")
}

func TestALinkLeftByAnEarlierRunLeadsNowhereOnTheHost(t *testing.T) {
	n, outside := newNode(t, Options{}), openFolder(t)
	task := n.task("ln -s " + outside + " /data; ln -s ../../../../../../../.." + outside + " /other")
	n.expect(task, "")
	for _, target := range []string{"/data/made", "/other/made"} {
		task.Spec.Mounts = []drivers.Mount{{HostPath: openFolder(t), TaskPath: target}}
		task.Spec.Run++
		n.refuses(task, target)
	}
	made, err := os.ReadDir(outside)
	must(t, err)
	drivertest.Equal(t, "files made outside", len(made), 0)
}

// The files are open to all and the task is root in one case, so that it is the mounts that keep it out, and not modes.
func TestThePrivateFilesAreOutOfReach(t *testing.T) {
	rig.NeedRoot(t)
	for _, shown := range []string{"not at all", "in chroot_env", "in a volume", "in a volume by a bind mount"} {
		for _, user := range []string{"nobody", "root"} {
			t.Run(shown+" as "+user, func(t *testing.T) { testOutOfReach(t, shown, user) })
		}
	}
}

func testOutOfReach(t *testing.T, shown, user string) {
	const secret = "private-bytes"
	top := openFolder(t)
	data, key := top+"/lib/data", top+"/conf/cluster.key"
	for _, path := range []string{key, data + "/state.db"} {
		write(t, path, secret)
	}
	write(t, top+"/lib/public", "public")
	must(t, syscall.Mknod(data+"/agent.sock", syscall.S_IFSOCK|0o666, 0))
	must(t, os.Symlink("lib/data", top+"/link"))

	options := Options{Settings: Settings{AllowRoot: true}, Private: []string{top + "/link", key}}
	var mounts []drivers.Mount
	switch shown {
	case "in chroot_env":
		options.SystemFolders = withSystemFolders(top, "/shown")
	case "in a volume":
		mounts = []drivers.Mount{{HostPath: top, TaskPath: "/shown"}}
	case "in a volume by a bind mount":
		alias := t.TempDir()
		mountForTest(t, top, alias, "", syscall.MS_BIND)
		mounts = []drivers.Mount{{HostPath: alias, TaskPath: "/shown"}}
	}
	n := newNodeIn(t, data+"/plugins/exec", options)
	start := func(name string, mounts ...drivers.Mount) *drivertest.Task {
		task := n.task(drivertest.Idle, mounts...)
		dir := filepath.Join(data, "allocs", name)
		must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
		must(t, os.Rename(task.Spec.AllocDir, dir))
		task.Spec.AllocDir, task.Spec.User = dir, user
		task.Start()
		return task
	}
	other := start("other")
	write(t, other.Spec.AllocDir+"/main/secrets/token", secret)
	task := start("own", mounts...)
	if shown != "not at all" {
		drivertest.Equal(t, "the rest of the folder", n.inside(task, "cat /shown/lib/public"), "public")
	}

	search := fmt.Sprintf(`exec 2>/dev/null
		for name in conf/cluster.key lib/data/state.db link/state.db lib/data/agent.sock lib/data/allocs/other/main/secrets/token; do
			for top in /shown %[1]s /../../..%[1]s /alloc/../../../../.. /proc/1/root%[1]s /proc/1/root/shown /proc/1/cwd/../../../../.. \
					/proc/%[2]d/root%[1]s /proc/%[3]d/root%[1]s /proc/1/fd/*/../../../..; do
				ln -s $top/$name /local/link
				[ -e $top/$name -o -e /local/link ] && echo $top/$name
				rm /local/link
			done
		done
		grep -rl %[4]s /shown /alloc /local /secrets; cat /proc/[0-9]*/root/secrets/token; echo searched`, top, os.Getpid(), n.Plugins()[0], secret)
	drivertest.Equal(t, "found", n.inside(task, search), "searched")
	write(t, key, secret)
	drivertest.Equal(t, "found after the key was replaced", n.inside(task, search), "searched")
	task.Spec.Run, task.Spec.Config = 2, supervisortest.Script(search)
	must(t, os.RemoveAll(task.Spec.AllocDir+"/alloc/logs/main.stdout.0"))
	task.Start()
	task.Wait()
	drivertest.Equal(t, "found by the main process", strings.TrimPrefix(task.Output(logs.Stdout), "ready\n"), "searched\n")
}

func TestWhatCannotBeShownWithoutPrivateFilesIsRefused(t *testing.T) {
	data, conf := openFolder(t), openFolder(t)
	write(t, conf+"/cluster.key", "")
	write(t, data+"/volumes/one/file", "made by Caravan")
	n := newNode(t, Options{Private: []string{data, conf + "/cluster.key"}})
	for path, reason := range map[string]string{data: "private", conf + "/cluster.key": "private", "/proc": "private", conf: "folder of its own"} {
		n.refuses(n.task("", drivers.Mount{HostPath: path, TaskPath: "/v"}), reason)
	}
	n.expect(n.task("cat /v/file; ls -A /host/proc",
		drivers.Mount{HostPath: "/", TaskPath: "/host", ReadOnly: true},
		drivers.Mount{HostPath: data + "/volumes/one", TaskPath: "/v"},
	), "made by Caravan")
}

func TestWorkDirCannotBeADescriptorOfThePlugin(t *testing.T) {
	n := newNode(t, Options{})
	task := n.task("")
	for fd := range 30 {
		task.Spec.Config = supervisortest.ScriptWith("true", map[string]any{"work_dir": fmt.Sprint("/proc/self/fd/", fd)})
		n.refuses(task, "work_dir")
	}
}
