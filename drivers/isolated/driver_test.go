package isolated

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/process"
	"caravan/drivers/supervisor/supervisortest"
	"caravan/internal/rig"
	"caravan/model"
)

func TestContract(t *testing.T) {
	drivertest.Run(t, func(t *testing.T) drivertest.Subject { return newNode(t, Options{}).Subject })
}

func TestAnAbsentDriverSaysWhy(t *testing.T) {
	options, want := Options{Node: model.NewID[model.NodeID]()}, "root"
	if os.Geteuid() == 0 {
		options.Settings.Enabled, want = new(false), "disabled"
	}
	if status := options.Status(); status.Detected || status.Healthy || !strings.Contains(status.Description, want) {
		t.Fatalf("got %+v, want it absent with %q", status, want)
	}
}

func TestCheckConfig(t *testing.T) {
	for config, want := range map[string]string{
		`{"command": "a", "args": [1], "work_dir": "${D}", "pid_mode": "${M}", "cap_add": ["${C}", "CAP_NET_RAW"]}`: "<nil>",

		`{}`:                                     "config.command is required",
		`{"command": "a", "image": "b"}`:         `no setting "image"`,
		`{"command": "a", "work_dir": "local"}`:  "absolute path",
		`{"command": "a", "ipc_mode": "shared"}`: `config.ipc_mode must be "private" or "host"`,
		`{"command": "a", "cap_drop": ["fly"]}`:  `"fly" is not a Linux capability`,
	} {
		if _, err := CheckConfig([]byte(config)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", config, err, want)
		}
	}
	for _, bad := range []Settings{{AllowCaps: &[]string{"fly"}}, {DefaultPIDMode: "own"}, {DeniedUIDs: "root"}, {NoPivotRoot: true}} {
		if bad.Validate() == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
	for _, bad := range []model.VolumeMount{{Destination: "/"}, {Destination: "proc/sys"}, {Destination: "/a", Propagation: "bidirectional"}} {
		if checkInGroup(&model.Task{VolumeMounts: []model.VolumeMount{bad}}, nil) == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestWhatATaskIsGiven(t *testing.T) {
	t.Setenv("OPERATORS_SECRET", "leaked")
	n := newNode(t, Options{})
	n.expect(n.task(`id -u; echo $$ $USER "$PWD" $OPERATORS_SECRET; umask; echo /proc/[0-9]*; ls /dev; ls /proc/self/fd`),
		"65534 1 nobody / 0022 /proc/1 fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero 0 1 2 3")
	n.expect(n.task(`for d in / /local /secrets /tmp /alloc /dev/shm /etc /bin /dev; do touch $d/f 2>/dev/null && echo $d; done; echo ok >/dev/stdout`),
		"/ /local /secrets /tmp /alloc /dev/shm ok")
	for _, kind := range []string{"mnt", "pid", "ipc"} {
		own, err := os.Readlink("/proc/self/ns/" + kind)
		must(t, err)
		if got := supervisortest.Output(t, n.task("readlink /proc/1/ns/"+kind)); got == own {
			t.Errorf("the task is in the host's %s", own)
		}
	}
}

func TestPrivileges(t *testing.T) {
	const show = "grep -E '^(Cap(Eff|Bnd)|NoNewPrivs)' /proc/self/status | cut -f2"
	strict := newNode(t, Options{})
	lenient := newNode(t, Options{Settings: Settings{AllowRoot: true, AllowHostNamespaces: true, AllowCaps: &[]string{"all"}}})
	for _, c := range []struct {
		user    string
		config  map[string]any
		has     capabilitySet
		refusal string // by a node with the defaults
	}{
		{"", map[string]any{}, bindLowPorts, ""},
		{"", map[string]any{"cap_drop": []string{"all"}}, 0, ""},
		{"", map[string]any{"cap_add": []string{"net_raw"}}, bindLowPorts | 1<<unix.CAP_NET_RAW, "allow_caps"},
		{"", map[string]any{"cap_add": []string{"setuid"}}, bindLowPorts | 1<<unix.CAP_SETUID, "allow_root"},
		{"", map[string]any{"pid_mode": "host"}, bindLowPorts, "allow_host_namespaces"},
		{"", map[string]any{"ipc_mode": "host"}, bindLowPorts, "allow_host_namespaces"},
		{"root", map[string]any{}, usualCapabilities, "allow_root"},
		{"0", map[string]any{"cap_drop": []string{"all"}, "cap_add": []string{"chown"}}, 1 << unix.CAP_CHOWN, "allow_root"},
	} {
		for _, n := range []*node{strict, lenient} {
			task := n.task("")
			task.Spec.User, task.Spec.Config = c.user, supervisortest.ScriptWith(drivertest.Idle, c.config)
			if n == strict && c.refusal != "" {
				n.refuses(task, c.refusal)
				continue
			}
			task.Start()
			want := fmt.Sprintf("%016x %016x 1", uint64(c.has), uint64(c.has))
			drivertest.Equal(t, fmt.Sprint("a command in ", c), n.inside(task, show), want)
			task.Spec.Run, task.Spec.Config = 2, supervisortest.ScriptWith(show, c.config)
			task.Start()
			task.Wait()
			task.AwaitOutput(strings.ReplaceAll(want, " ", "\n"))
		}
	}
}

func TestRootCannotChangeTheHost(t *testing.T) {
	n := newNode(t, Options{Settings: Settings{AllowRoot: true}})
	task := n.task(`exec 2>/dev/null
		for f in /etc/passwd /bin/sh /proc/sys/kernel/hostname /sys/kernel/mm /dev/null; do touch -c $f && echo $f; done
		for d in /dev /local /alloc /dev/shm; do mknod $d/second-null c 1 3 && cat $d/second-null && echo $d; done
		umount /proc/sys && echo unmounted; id -u`)
	task.Spec.User = "root"
	n.expect(task, "0")
}

func TestCommandLookup(t *testing.T) {
	n, volume := newNode(t, Options{}), openFolder(t)
	write(t, volume+"/tool", "#!/bin/sh\necho volume $PWD")
	must(t, os.Chmod(volume+"/tool", 0o755))
	withCommand := func(command string) *drivertest.Task {
		task := n.task("", drivers.Mount{HostPath: volume, TaskPath: "opt/v", ReadOnly: true})
		task.Spec.Config = fmt.Appendf(nil, `{"command": %q, "work_dir": "/alloc"}`, command)
		return task
	}
	n.expect(withCommand("tool"), "volume /alloc")
	n.expect(withCommand("/opt/v/tool"), "volume /alloc")
	n.expect(withCommand("pwd"), "/alloc")
	n.refuses(withCommand(volume+"/tool"), "not found")
	for _, command := range []string{"tool", "local/tool", "/local/tool"} {
		task := withCommand(command)
		artifact := filepath.Join(task.Spec.AllocDir, "main/local/tool")
		write(t, artifact, "#!/bin/sh\necho artifact")
		must(t, os.Chown(artifact, nobodyID, nobodyID))
		n.expect(task, "artifact")
	}
}

func TestAPlainProgramDiesOfItsSignal(t *testing.T) {
	n := newNode(t, Options{})
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		task := n.task("")
		task.Spec.Config = []byte(`{"command": "sleep", "args": ["600"]}`)
		task.Start()
		must(t, n.Driver.Signal(drivertest.Context(t), task.Spec.ID, syscall.SIGWINCH)) // which kills nothing
		must(t, n.Driver.Signal(drivertest.Context(t), task.Spec.ID, signal))
		drivertest.Equal(t, "exit", task.Wait(), model.Exit{Code: 128 + int(signal), Signal: int(signal)})
	}
}

// tini has no handler for a signal, and does not show it as blocked either, but waits for it and passes it on.
func TestTiniGetsItsSignal(t *testing.T) {
	n := newNode(t, Options{})
	task := n.task("")
	task.Spec.Config = fmt.Appendf(nil, `{"command": %q, "args": ["--", "sh", "-c", %q]}`,
		rig.NeedProgram(t, "tini"), "trap 'exit 3' TERM; "+drivertest.Idle)
	task.Start()
	task.AwaitOutput("ready")
	must(t, n.Driver.Signal(drivertest.Context(t), task.Spec.ID, syscall.SIGTERM))
	drivertest.Equal(t, "exit", task.Wait(), model.Exit{Code: 3})
}

func TestNoProcessOrMountIsLeft(t *testing.T) {
	n := newNode(t, Options{})
	mounts := func() string {
		text, err := os.ReadFile("/proc/self/mountinfo")
		must(t, err)
		return string(text)
	}
	before, name := mounts(), fmt.Sprint(1e6+os.Getpid())
	task := n.task("(setsid sleep "+name+" &); "+drivertest.Idle, drivers.Mount{HostPath: openFolder(t), TaskPath: "/data", Propagation: "host-to-task"})
	daemons := func() int {
		found, err := process.Find(func(p process.Info) bool {
			argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
			return string(argv) == "sleep\x00"+name+"\x00"
		})
		must(t, err)
		return len(found)
	}
	task.Start()
	drivertest.Eventually(t, "the daemon", func() bool { return daemons() == 1 })
	drivertest.Equal(t, "the host's mounts while it runs", mounts(), before)
	n.Restart()
	drivertest.Equal(t, "a command in the adopted task", n.inside(task, "id -u; ls -d /data"), "65534 /data")
	must(t, n.Driver.Kill(drivertest.Context(t), task.Spec.ID))
	task.Wait()
	drivertest.Equal(t, "daemons", daemons(), 0)
	drivertest.Equal(t, "the host's mounts", mounts(), before)
}

func BenchmarkShortTask(b *testing.B) {
	n := newNode(b, Options{})
	task := n.task("")
	task.Spec.Config = []byte(`{"command": "true"}`)
	for b.Loop() {
		task.Start()
		task.Wait()
		task.Spec.Run++
	}
}
