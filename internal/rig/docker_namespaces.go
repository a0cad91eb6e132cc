package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/internal/thread"
)

// dockerNamespaces is a network and a mount namespace, held by a process that ends when its input does.
type dockerNamespaces struct {
	holder *exec.Cmd
	input  io.Closer
}

func newDockerNamespaces() (*dockerNamespaces, error) {
	holder := exec.Command("busybox", "sh", "-ec", `
		busybox ip link set lo up
		for dir in /run /etc/docker; do
			[ ! -d $dir ] || busybox mount -t tmpfs tmpfs $dir
		done
		echo
		exec busybox cat`)
	holder.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	holder.Stderr = os.Stderr
	input, inputErr := holder.StdinPipe()
	ready, outputErr := holder.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, holder.Start()); err != nil {
		return nil, err
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("preparing namespaces: %w", errors.Join(err, holder.Wait()))
	}
	return &dockerNamespaces{holder: holder, input: input}, nil
}

// Command returns a command that runs inside both namespaces. Its working folder is the root, whatever Dir
// says, so the paths that it is given must be absolute.
func (n *dockerNamespaces) Command(program string, args ...string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(n.holder.Process.Pid), "--net", "--mount", "--", program}
	return exec.Command("nsenter", append(enter, args...)...)
}

// Do calls f inside the network namespace. Sockets that f opens stay there; goroutines that it starts do not.
func (n *dockerNamespaces) Do(f func() error) error {
	return thread.RunInside(n.holder.Process.Pid, unix.CLONE_NEWNET, f)
}

// DoWithMounts calls f inside the mount namespace, so that the engine sees what f mounts.
func (n *dockerNamespaces) DoWithMounts(f func() error) error {
	return thread.RunInside(n.holder.Process.Pid, unix.CLONE_NEWNS, f)
}

// DialContext connects to an IP address and port inside the network namespace. It suits an http.Transport.
func (n *dockerNamespaces) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if _, err := netip.ParseAddrPort(address); err != nil { // a name would be looked up and dialled outside
		return nil, err
	}
	err = n.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func (n *dockerNamespaces) close() error { return errors.Join(n.input.Close(), n.holder.Wait()) }
