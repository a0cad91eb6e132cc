// Package listen opens the API's sockets, and keeps any one client from holding on to too much.
package listen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// spareSuffix names a closed socket. It is kept for its inode, so that an agent can start again on a disk that has
// run out of them meanwhile.
const spareSuffix = ".spare"

// Unix listens on a socket that its owner and a group, if that exists, can open. It replaces a socket that is
// there, so the caller must know that no other process serves it. Closing the listener frees the path.
func Unix(path, group string) (net.Listener, error) {
	listener, err := bind(path)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	socket := &unixListener{listener, path}
	if err := share(path, group); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

func bind(path string) (net.Listener, error) {
	for _, old := range []string{path, path + spareSuffix} {
		if err := os.Remove(old); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	// The file takes its mode from the socket, so it is never open to others, whatever the umask.
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) })
		return cmp.Or(controlErr, err)
	}}
	// An address holds only 107 bytes, so it names the folder by its descriptor.
	address := fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path))
	listener, err := config.Listen(context.Background(), "unix", address)
	if err != nil {
		return nil, err
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(false)
	return listener, nil
}

func share(path, groupName string) error {
	if group, err := user.LookupGroup(groupName); err == nil {
		gid, err := strconv.Atoi(group.Gid)
		if err != nil {
			return fmt.Errorf("group %s: %w", groupName, err)
		}
		// A user who is not in the group cannot give it the socket, and has no reason to.
		if err := os.Chown(path, -1, gid); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return os.Chmod(path, 0o660)
}

type unixListener struct {
	net.Listener

	path string
}

func (l *unixListener) Close() error {
	if err := l.Listener.Close(); err != nil {
		return err
	}
	if os.Rename(l.path, l.path+spareSuffix) == nil {
		return nil
	}
	return os.Remove(l.path)
}
