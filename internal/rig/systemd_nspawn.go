package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// LAN is a network of machines that are containers of systemd-nspawn. It has no way out.
type LAN struct {
	tb       testing.TB
	hub      string // the process that holds the bridge's network namespace
	machines int
}

// NewLAN makes an empty network.
func NewLAN(tb testing.TB) *LAN {
	tb.Helper()
	NeedRoot(tb)
	for _, program := range []string{"systemd-nspawn", "nsenter", "ip"} {
		NeedProgram(tb, program)
	}
	l := &LAN{tb: tb, hub: holdNetwork(tb)}
	shell(tb, `nsenter -n -t "$1" ip link add hub up type bridge`, l.hub)
	return l
}

// holdNetwork returns the ID of a process that keeps a new network namespace until the test ends.
func holdNetwork(tb testing.TB) string {
	tb.Helper()
	holder := exec.Command("cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	input, err := holder.StdinPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		input.Close()
		_ = holder.Wait()
	})
	return strconv.Itoa(holder.Process.Pid)
}

// networkUnit takes the link down at a shutdown, as soon as a real network manager may.
const networkUnit = `[Unit]
Before=network.target network-online.target
Wants=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=busybox ip link set eth0 up
ExecStop=busybox ip link set eth0 down`

// Boot starts the next machine: m1 at 192.0.2.1, m2 at 192.0.2.2 and so on. It has no cgroup controllers.
// The files of the folder media are in its /media.
func (l *LAN) Boot(media string) *Machine {
	l.tb.Helper()
	return l.boot(media, "")
}

// BootWithControllers is Boot for a machine that can limit memory and CPU until it is next shut down, as exec needs.
func (l *LAN) BootWithControllers(media string) *Machine {
	l.tb.Helper()
	const controllers = "memory cpu cpuacct"
	m := l.boot(media, controllers)
	// On cgroup v1, nspawn shows a container its own cgroups of these hierarchies, but read-only.
	m.Run(`cd /sys/fs/cgroup; for top in ` + controllers + `; do [ ! -e $top/cgroup.procs ] || mount -o remount,bind,rw $top; done`)
	return m
}

func (l *LAN) boot(media, controllers string) *Machine {
	tb := l.tb
	tb.Helper()
	l.machines++
	name := "m" + strconv.Itoa(l.machines)
	c := &nspawned{name: name, root: debianRoot(tb, name, media), network: holdNetwork(tb)}
	enableUnit(tb, c.root, "link.service", networkUnit)
	shell(tb, `nsenter -n -t "$1" ip link add "$3" up master hub type veth peer name eth0 netns "$2"
		nsenter -n -t "$2" ip address add "192.0.2.${3#m}/24" dev eth0`, l.hub, c.network, name)

	// The container's systemd takes over the cgroup that it is started in, in each hierarchy that tracks processes.
	c.cgroups = strings.Fields(shell(tb, `cd /sys/fs/cgroup; for top in . unified systemd $2; do
		[ ! -e $top/cgroup.procs ] || realpath "$top/rig-$1"; done | sort -u`, c.network, controllers))
	tb.Cleanup(func() {
		c.unplug()
		shell(tb, `find "$@" -depth -type d -delete`, c.cgroups...)
	})
	return startMachine(tb, name, c, time.Minute)
}

// nspawned is a machine under systemd-nspawn.
type nspawned struct {
	*child

	name, root, network string
	cgroups             []string
	init                int // its systemd, as the host numbers it
}

const nspawn = `
	name=$1 root=$2 network=$3
	shift 3
	for cgroup; do
		[ ! -d "$cgroup" ] || find "$cgroup" -depth -type d -delete
		mkdir "$cgroup"
		echo $$ > "$cgroup/cgroup.procs"
	done
	mount -t tmpfs tmpfs /run
	exec systemd-nspawn --boot --machine="$name" --directory="$root" --network-namespace-path="/proc/$network/ns/net" \
		--capability=CAP_NET_ADMIN --register=no --keep-unit --link-journal=no --resolv-conf=off --console=passive`

func (c *nspawned) boot(ctx context.Context) (err error) {
	cmd := exec.Command("sh", append([]string{"-ec", nspawn, "sh", c.name, c.root, c.network}, c.cgroups...)...)
	// On SIGTERM, nspawn shuts its container down, so a test that crashes leaves none running.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGTERM}
	c.child, err = startChild(cmd, filepath.Join(filepath.Dir(c.root), "nspawn.log"))
	if err != nil {
		return err
	}
	c.init = 0
	return c.until(ctx, c.findInit)
}

func (c *nspawned) findInit() error {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", c.Process.Pid))
	if err != nil {
		return err
	}
	for pid := range strings.FieldsSeq(string(children)) {
		if name, _ := os.ReadFile("/proc/" + pid + "/comm"); string(name) == "systemd\n" {
			c.init, err = strconv.Atoi(pid)
			return err
		}
	}
	return fmt.Errorf("none of the processes %q is systemd", children)
}

func (c *nspawned) run(ctx context.Context, script string) (string, error) {
	cmd := exec.CommandContext(ctx, "nsenter", "--all", "--target", strconv.Itoa(c.init), "/bin/sh", "-c", script)
	cmd.Env, cmd.WaitDelay = []string{}, pollEvery*10
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// unplug ends every process of the container, which the kernel does when the first one dies.
func (c *nspawned) unplug() {
	if c.child == nil {
		return
	}
	select {
	case <-c.ended:
		return
	default:
	}
	if c.findInit() != nil || syscall.Kill(c.init, syscall.SIGKILL) != nil {
		_ = c.Process.Kill()
	}
	<-c.ended
}
