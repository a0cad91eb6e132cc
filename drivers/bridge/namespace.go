package bridge

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// namespace is an open network namespace, and a netlink connection inside it.
type namespace struct {
	file   netns.NsHandle
	inside *netlink.Handle
}

func isNamespace(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == unix.NSFS_MAGIC
}

// mountNamespace makes a namespace, which lives for as long as it is mounted at path.
func mountNamespace(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- mountFromThread(path)
	}()
	return <-done
}

// mountFromThread runs on a locked thread, and unlocks it only if it is back in the host's namespace.
func mountFromThread(path string) error {
	host, err := netns.GetFromPath(threadNamespace)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer host.Close()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		runtime.UnlockOSThread()
		return os.NewSyscallError("unshare", err)
	}
	mountErr := os.NewSyscallError("mount", unix.Mount(threadNamespace, path, "", unix.MS_BIND, ""))
	if err = netns.Set(host); err == nil {
		runtime.UnlockOSThread()
	}
	return errors.Join(mountErr, err)
}

func unmountNamespace(path string) error {
	return os.NewSyscallError("umount", unix.Unmount(path, unix.MNT_DETACH))
}

func openNamespace(path string) (*namespace, error) {
	file, err := netns.GetFromPath(path)
	if err != nil {
		return nil, err
	}
	inside, err := netlink.NewHandleAt(file, unix.NETLINK_ROUTE)
	if err != nil {
		file.Close()
		return nil, err
	}
	return &namespace{file: file, inside: inside}, nil
}

func (n *namespace) close() {
	n.inside.Close()
	n.file.Close()
}

func (n *namespace) raiseLoopback() error {
	loopback, err := n.inside.LinkByName("lo")
	if err != nil {
		return err
	}
	return n.inside.LinkSetUp(loopback)
}
