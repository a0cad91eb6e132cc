package bridge

import (
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"caravan/internal/thread"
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
	var err error
	thread.Run(func() {
		err = os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET))
		if err == nil {
			err = os.NewSyscallError("mount", unix.Mount(threadNamespace, path, "", unix.MS_BIND, ""))
		}
	})
	return err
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
