package supervisortest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"caravan/drivers/drivertest"
	"caravan/drivers/process"
	"caravan/internal/rig"
)

// The tests that call this file's functions must have Elsewhere in their names, so that they do not run themselves.
const (
	skipElsewhere = "-test.skip=Elsewhere"
	nobodyID      = 65534
)

// RunWithoutRoot runs the tests of the package again, as nobody.
func RunWithoutRoot(t *testing.T) {
	t.Parallel()
	rig.Slow(t)
	rig.NeedRoot(t)
	program, err := os.Open("/proc/self/exe") // its folder is closed to other users
	must(t, err)
	defer program.Close()
	tests := exec.CommandContext(t.Context(), "/proc/self/fd/3", skipElsewhere)
	tests.ExtraFiles, tests.Dir, tests.Env = []*os.File{program}, "/", []string{"PATH=" + process.DefaultPath}
	tests.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobodyID, Gid: nobodyID}}
	if report, err := tests.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, report)
	}
}

const guestInit = `#!/bin/busybox sh
if [ ! -e /switched ]; then # pivot_root does not work from an initramfs
	/bin/busybox mkdir /new
	/bin/busybox mount -t tmpfs -o mode=755 root /new
	/bin/busybox cp -a /bin /dev /etc /init /proc /sys /tests /tmp /new
	/bin/busybox touch /new/switched
	exec /bin/busybox switch_root /new /init
fi
/bin/busybox --install -s /bin
export PATH=/bin CI=true
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs dev /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd/1 /dev/stdout
insmod /etc/overlay.ko
echo root:x:0:0::/:/bin/sh > /etc/passwd
echo nobody:x:65534:65534::/nowhere:/bin/sh >> /etc/passwd
echo nogroup:x:65534: > /etc/group
/tests '%s' && echo ALL TESTS PASSED
poweroff -f
`

// RunOnCgroupV2 runs the tests of the package again, in a virtual machine.
// That has no nftables, and no program but busybox: skip names the tests that need more.
func RunOnCgroupV2(t *testing.T, skip ...string) {
	t.Parallel()
	rig.Slow(t)
	kernel := os.Getenv("CARAVAN_TEST_KERNEL")
	if kernel == "" {
		rig.Missing(t, "the path of an amd64 Linux kernel in CARAVAN_TEST_KERNEL")
	}
	if runtime.GOARCH != "amd64" {
		rig.Missing(t, "an amd64 machine")
	}
	qemu, busybox := rig.NeedProgram(t, "qemu-system-x86_64"), rig.NeedProgram(t, "busybox")
	root, image := t.TempDir(), filepath.Join(t.TempDir(), "initramfs")
	must(t, os.WriteFile(filepath.Join(root, "init"), fmt.Appendf(nil, guestInit, strings.Join(append([]string{skipElsewhere}, skip...), "|")), 0o755))
	const pack = `CGO_ENABLED=0 go test -c -ldflags=-s -o "$1/tests" . && cd "$1" && chmod 755 . &&
		mkdir bin dev etc proc sys tmp && cp "$2" bin/busybox &&
		cp "$(dirname "$4")"/../lib/modules/*/kernel/fs/overlayfs/overlay.ko etc && find . | "$2" cpio -o -H newc > "$3"`
	if report, err := exec.CommandContext(t.Context(), "sh", "-c", pack, "sh", root, busybox, image, kernel).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, report)
	}
	console, err := exec.CommandContext(t.Context(), qemu, "-accel", "tcg", "-m", "768", "-nodefaults", "-nic", "none",
		"-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", kernel, "-initrd", image,
		"-append", "console=ttyS0 loglevel=1 panic=-1").CombinedOutput()
	t.Logf("%s", console)
	must(t, err)
	drivertest.Equal(t, "passed", strings.Contains(string(console), "ALL TESTS PASSED"), true)
}
