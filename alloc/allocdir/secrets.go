package allocdir

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// APISocket is the name, in a task's secrets folder, of the socket on which it can reach the API.
const APISocket = "api.sock"

// MountSecrets puts a tmpfs on a task's secrets folder, unless it has one, so that what is written there never
// reaches the disk. That takes root.
func (d Dir) MountSecrets(task string, sizeMB int) error {
	return d.withSecrets(task, func(parent, folder *os.File) error {
		outer, outerErr := parent.Stat()
		inner, innerErr := folder.Stat()
		if err := errors.Join(outerErr, innerErr); err != nil {
			return err
		}
		stat := inner.Sys().(*syscall.Stat_t)
		if stat.Dev != outer.Sys().(*syscall.Stat_t).Dev {
			return nil
		}
		options := fmt.Sprintf("size=%dm,mode=%o,uid=%d,gid=%d", max(sizeMB, 1), inner.Mode().Perm(), stat.Uid, stat.Gid)
		return mountMemory(handle(folder), options)
	})
}

func mountMemory(path, options string) error {
	const flags = unix.MS_NOEXEC | unix.MS_NOSUID | unix.MS_NODEV
	// Swap is a disk too. But noswap is refused before Linux 6.4, and inside a user namespace.
	err := unix.Mount("tmpfs", path, "tmpfs", flags, options+",noswap")
	if errors.Is(err, unix.EINVAL) {
		err = unix.Mount("tmpfs", path, "tmpfs", flags, options)
	}
	return os.NewSyscallError("mounting a tmpfs for secrets", err)
}

// DropSecrets unmounts the secrets folder of each task, and deletes what is in it or was on its way there. It goes by
// the folders that are there, since the alloc's job may be known no more.
func (d Dir) DropSecrets() error {
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && name != Shared && !isCaravans(name) {
			err = errors.Join(err, d.dropSecretsOf(name))
		}
	}
	return err
}

func (d Dir) dropSecretsOf(task string) error {
	ScratchOf(d.path, task).Drop()
	err := d.withSecrets(task, func(_, folder *os.File) error {
		// Both errors mean that nothing is mounted: without root, nothing could have been.
		err := unix.Unmount(handle(folder), unix.MNT_DETACH)
		if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EPERM) {
			return os.NewSyscallError("unmounting the secrets folder", err)
		}
		return d.within(func(root *os.Root) error {
			entries, err := fs.ReadDir(root.FS(), task+"/"+Secrets)
			for _, entry := range entries {
				err = errors.Join(err, root.RemoveAll(task+"/"+Secrets+"/"+entry.Name()))
			}
			return err
		})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Listen makes a task's API socket. The socket is open to all, since the secrets folder decides who reaches it.
func (d Dir) Listen(task string) (listener *net.UnixListener, err error) {
	err = d.withSecrets(task, func(_, folder *os.File) error {
		if err := unix.Unlinkat(int(folder.Fd()), APISocket, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// The folder's own path may be longer than the 107 bytes that a socket's can be.
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: handle(folder) + "/" + APISocket})
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		err = d.within(func(root *os.Root) error { return root.Chmod(task+"/"+Secrets+"/"+APISocket, 0o666) })
		if err != nil {
			listener.Close()
		}
		return err
	})
	return listener, err
}

// withSecrets opens a task's folder and its secrets folder, which must not be a link.
func (d Dir) withSecrets(task string, use func(parent, folder *os.File) error) error {
	return d.within(func(root *os.Root) error {
		parent, err := root.Open(task)
		if err != nil {
			return err
		}
		defer parent.Close()
		fd, err := unix.Openat(int(parent.Fd()), Secrets, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return &fs.PathError{Op: "open", Path: task + "/" + Secrets, Err: err}
		}
		folder := os.NewFile(uintptr(fd), Secrets)
		defer folder.Close()
		return use(parent, folder)
	})
}
