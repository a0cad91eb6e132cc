package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Machine is a fresh Debian system that runs systemd. It is thrown away when its test ends.
type Machine struct {
	// Name is its host name.
	Name string

	tb       testing.TB
	hardware hardware
	// patience bounds any one wait.
	patience time.Duration
}

// hardware is what a machine runs on.
type hardware interface {
	// boot returns once run can be called.
	boot(ctx context.Context) error
	// run runs a shell script as root, and returns all that it printed.
	run(ctx context.Context, script string) (string, error)
	// halted waits until the machine has turned itself off.
	halted(ctx context.Context) error
	// unplug ends all that runs, unless the machine is off.
	unplug()
}

func startMachine(tb testing.TB, name string, h hardware, patience time.Duration) *Machine {
	tb.Helper()
	m := &Machine{Name: name, tb: tb, hardware: h, patience: patience}
	m.Boot()
	tb.Cleanup(func() {
		if tb.Failed() {
			journal, _ := m.Try("journalctl --no-pager -o short-monotonic -n 80 -u caravan; agent status")
			tb.Logf("the journal of %s:\n%s", name, journal)
		}
	})
	return m
}

// Try runs a shell script as root, until its first command that fails, and returns all that it printed.
func (m *Machine) Try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), m.patience)
	defer cancel()
	output, err := m.hardware.run(ctx, "set -e\nexport PATH=/usr/local/bin:/usr/sbin:/usr/bin\n"+script)
	return strings.TrimSpace(output), err
}

// Run is Try for a script that must succeed.
func (m *Machine) Run(script string) string {
	m.tb.Helper()
	output, err := m.Try(script)
	if err != nil {
		m.tb.Fatalf("%s: %s: %v\n%s", m.Name, script, err, output)
	}
	return output
}

// Await runs a script again and again until it succeeds.
func (m *Machine) Await(script string) string {
	m.tb.Helper()
	for deadline := time.Now().Add(m.patience); time.Now().Before(deadline); time.Sleep(pollEvery) {
		if output, err := m.Try(script); err == nil {
			return output
		}
	}
	return m.Run(script)
}

// Boot turns the machine on, and waits until systemd has started all that is enabled.
func (m *Machine) Boot() {
	m.tb.Helper()
	ctx, cancel := context.WithTimeout(m.tb.Context(), m.patience)
	defer cancel()
	if err := m.hardware.boot(ctx); err != nil {
		m.tb.Fatalf("%s does not boot: %v", m.Name, err)
	}
	m.Await("systemctl is-system-running --wait | grep -x -e running -e degraded")
}

// Shutdown shuts the machine down in good order, and waits until it is off.
func (m *Machine) Shutdown() {
	m.tb.Helper()
	said, _ := m.Try("systemctl start --no-block poweroff.target") // the shutdown may cut its own command off
	ctx, cancel := context.WithTimeout(m.tb.Context(), m.patience)
	defer cancel()
	if err := m.hardware.halted(ctx); err != nil {
		m.tb.Fatalf("%s does not shut down: %v\n%s", m.Name, err, said)
	}
}

// Unplug turns the machine off at once, with no word to its peers. Its address may still refuse connections.
func (m *Machine) Unplug() { m.hardware.unplug() }

// shell runs a script on the host.
func shell(tb testing.TB, script string, args ...string) string {
	tb.Helper()
	output, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	if err != nil {
		tb.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// bootstrap makes a Debian tree at $1 unless there is one, from the mirror that the host's apt uses.
const bootstrap = `
	mkdir -p "${1%/*}"
	exec 9> "$1.lock"
	flock 9
	[ ! -d "$1" ] || exit 0
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
	[ -n "$mirror" ] || { echo "apt knows no Debian mirror: run apt-get update on a Debian host"; exit 1; }
	rm -rf "$1.new"
	unshare --mount debootstrap --variant=minbase --include=systemd,systemd-sysv,systemd-resolved,dbus,busybox bookworm "$1.new" "$mirror"
	(cd "$1.new" && rm -rf var/cache/apt/archives/*.deb var/lib/apt/lists/* usr/share/doc/* usr/share/locale/* etc/resolv.conf)
	: > "$1.new/etc/machine-id"
	mv "$1.new" "$1"`

// debianRoot returns a machine's own copy of a Debian tree. The files of the folder media are in its /media.
func debianRoot(tb testing.TB, name, media string) string {
	tb.Helper()
	NeedRoot(tb)
	NeedProgram(tb, "debootstrap")
	cache, err := os.UserCacheDir()
	if err != nil {
		tb.Fatal(err)
	}
	tree, root := filepath.Join(cache, "caravan-test", "debian-12"), filepath.Join(tb.TempDir(), "root")
	shell(tb, bootstrap, tree)
	shell(tb, `cp -a "$1" "$2"; cp -a "$3/." "$2/media"; chmod 755 "$2/media"; echo "$4" > "$2/etc/hostname"
		systemd-machine-id-setup --root="$2"; systemctl --root="$2" mask getty.target timers.target
		systemctl --root="$2" disable systemd-resolved`, tree, root, media, name)
	return root
}

// enableUnit adds a service that is wanted by multi-user.target to a tree.
func enableUnit(tb testing.TB, root, name, text string) {
	tb.Helper()
	shell(tb, `printf '%s\n[Install]\nWantedBy=multi-user.target\n' "$3" > "$1/etc/systemd/system/$2"
		systemctl --root="$1" enable "$2"`, root, name, text)
}
