package docker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// AwaitEngine blocks until the engine's socket exists, and costs nothing meanwhile. It returns at once for
// an engine that is reached over TCP.
func AwaitEngine(ctx context.Context, config NodeConfig) error {
	if !socketMissing(config.endpoint()) {
		return nil
	} else if err := ctx.Err(); err != nil {
		return err
	}
	socket := strings.TrimPrefix(config.endpoint(), "unix://")
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return fmt.Errorf("watching for %s: %w", socket, err)
	}
	watcher := os.NewFile(uintptr(fd), "inotify")
	defer watcher.Close()
	defer context.AfterFunc(ctx, func() { _ = watcher.SetReadDeadline(time.Now()) })()

	events := make([]byte, 4096)
	for {
		// From the top down, so that a folder made in between is either watched or reported.
		for _, dir := range ancestors(socket) {
			// A folder that is missing is reported by its parent when it comes.
			_, _ = unix.InotifyAddWatch(fd, dir, unix.IN_CREATE|unix.IN_MOVED_TO)
		}
		if !socketMissing(config.endpoint()) {
			return nil
		}
		if _, err := watcher.Read(events); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
}

// ancestors returns the folders above an absolute path, the root first.
func ancestors(path string) []string {
	parent := filepath.Dir(path)
	if parent == path {
		return nil
	}
	return append(ancestors(parent), parent)
}

func socketMissing(endpoint string) bool {
	socket, local := strings.CutPrefix(endpoint, "unix://")
	if !local {
		return false
	}
	_, err := os.Stat(socket)
	return os.IsNotExist(err)
}
