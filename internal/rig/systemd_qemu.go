package rig

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The guest takes scripts on its second serial port, and answers with their exit code and output, a line each.
const (
	guestShell = `stty raw -echo
		echo ready
		while read -r script; do
			echo "$script" | base64 -d > /run/script
			sh /run/script < /dev/null > /run/output 2>&1
			echo "$? $(base64 -w 0 /run/output)"
		done`
	guestShellUnit = `[Service]
ExecStart=sh -c 'exec sh /guest-shell < /dev/ttyS1 > /dev/ttyS1'`
)

// BootVM starts a machine with a kernel of its own, and so with real cgroup controllers, under QEMU. It has no
// network but loopback. The files of the folder media are in its /media, and options go to its kernel.
func BootVM(tb testing.TB, media, options string) *Machine {
	tb.Helper()
	kernel := os.Getenv("CARAVAN_TEST_KERNEL")
	if kernel == "" {
		Missing(tb, "the path of an amd64 Linux kernel in CARAVAN_TEST_KERNEL")
	}
	NeedProgram(tb, "qemu-system-x86_64")
	NeedProgram(tb, "mkfs.ext4")
	root := debianRoot(tb, "vm", media)
	enableUnit(tb, root, "guest-shell.service", guestShellUnit)
	v := &vm{dir: filepath.Dir(root), kernel: kernel, options: options}
	shell(tb, `echo "$2" > "$1/root/guest-shell"; mkfs.ext4 -q -d "$1/root" "$1/disk" 4G; rm -rf "$1/root"`, v.dir, guestShell)
	tb.Cleanup(v.unplug)
	return startMachine(tb, "vm", v, 3*time.Minute)
}

// vm is a machine under QEMU.
type vm struct {
	*child

	dir, kernel, options string
	port                 net.Conn
	answers              *bufio.Reader
}

func (v *vm) boot(ctx context.Context) error {
	v.unplug()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "host"), os.NewFile(uintptr(pair[1]), "guest")
	defer ours.Close()
	cmd := exec.Command("qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-nodefaults", "-nic", "none",
		"-display", "none", "-no-reboot", "-serial", "stdio", "-chardev", "socket,id=shell,fd=3", "-serial", "chardev:shell",
		"-drive", "file=disk,format=raw,if=none,id=disk,cache=unsafe", "-device", "nvme,serial=disk,drive=disk",
		"-kernel", v.kernel, "-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 "+v.options)
	cmd.Dir, cmd.ExtraFiles, cmd.SysProcAttr = v.dir, []*os.File{theirs}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	v.child, err = startChild(cmd, filepath.Join(v.dir, "console.log"))
	theirs.Close()
	if err != nil {
		return err
	}
	v.port, err = net.FileConn(ours)
	if err != nil {
		return err
	}
	v.answers = bufio.NewReader(v.port)
	_, err = v.readLine(ctx)
	return err
}

func (v *vm) readLine(ctx context.Context) (string, error) {
	deadline, _ := ctx.Deadline()
	if err := v.port.SetReadDeadline(deadline); err != nil {
		return "", err
	}
	line, err := v.answers.ReadString('\n')
	if err != nil {
		return "", v.explain(err)
	}
	return strings.TrimSpace(line), nil
}

func (v *vm) run(ctx context.Context, script string) (string, error) {
	if _, err := fmt.Fprintln(v.port, base64.StdEncoding.EncodeToString([]byte(script))); err != nil {
		return "", err
	}
	line, err := v.readLine(ctx)
	if err != nil {
		return "", err
	}
	code, encoded, _ := strings.Cut(line, " ")
	output, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil && code != "0" {
		err = errors.New("exit status " + code)
	}
	return string(output), err
}

func (v *vm) unplug() {
	if v.child != nil {
		v.kill()
	}
	if v.port != nil {
		v.port.Close()
	}
}
