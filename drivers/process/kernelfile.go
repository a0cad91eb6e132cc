package process

import (
	"os"

	"golang.org/x/sys/unix"
)

// These keep to raw system calls, which are far fewer than package os makes.

func open(path string, flags int) (int, error) {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

// ReadKernelFile reads a file of /proc or /sys.
func ReadKernelFile(path string) (string, error) {
	fd, err := open(path, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var text []byte
	for buf := make([]byte, 1024); ; {
		n, err := unix.Read(fd, buf)
		if err != nil {
			return "", &os.PathError{Op: "read", Path: path, Err: err}
		} else if n == 0 {
			return string(text), nil
		}
		text = append(text, buf[:n]...)
	}
}

// WriteKernelFile sets a file of /proc or /sys.
func WriteKernelFile(path, value string) error {
	fd, err := open(path, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, []byte(value)); err != nil {
		return &os.PathError{Op: "write " + value + " to", Path: path, Err: err}
	}
	return nil
}
