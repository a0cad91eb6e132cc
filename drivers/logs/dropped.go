package logs

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// droppedPath names the file whose length is how many bytes of one stream have been dropped. It is all a hole, so
// it can grow on the very disk that has no room for the output. It lies out of the tasks' sight, and outlives the plugin.
func droppedPath(allocDir, prefix string) string {
	return filepath.Join(allocDir, ".caravan.dropped-"+prefix)
}

// countDropped does what it can: if even an empty file cannot be made, the line that marks the gap is all that tells.
func (w *Writer) countDropped(bytes int) {
	file, err := os.OpenFile(droppedPath(w.allocDir, w.prefix), os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil {
		_ = file.Truncate(info.Size() + int64(bytes))
	}
}

// Dropped returns how many bytes of a task's output could not be stored, in all its runs.
func Dropped(allocDir, task string) (bytes int64) {
	for _, stream := range []Stream{Stdout, Stderr} {
		if info, err := os.Lstat(droppedPath(allocDir, prefixOf(task, stream))); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}
