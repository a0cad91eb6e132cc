package docker

import (
	"encoding/binary"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"caravan/internal/bell"
)

// writeNotifier tells when a file in a folder has been written to. All containers share its one inotify instance, of
// which a user may have only 128. The zero value is ready for use.
type writeNotifier struct {
	mu      sync.Mutex
	fd      int
	events  *os.File          // fd, as a file that can be waited for; nil while closed
	waiting map[int]bell.Bell // by watch descriptor
}

// next returns a bell that rings at the next write in dir. It rings once, so the writes after that cost the writer
// nothing. stop is due even after an error.
func (n *writeNotifier) next(dir string) (written bell.Bell, stop func(), err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.events == nil {
		n.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return nil, func() {}, os.NewSyscallError("inotify_init1", err)
		}
		n.events, n.waiting = os.NewFile(uintptr(n.fd), "inotify"), map[int]bell.Bell{}
		go n.dispatch(n.events)
	}
	watch, err := unix.InotifyAddWatch(n.fd, dir, unix.IN_MODIFY|unix.IN_ONESHOT)
	if err != nil {
		return nil, func() {}, os.NewSyscallError("inotify_add_watch", err)
	}
	written = bell.New()
	n.waiting[watch] = written
	return written, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.waiting, watch)
		_, _ = unix.InotifyRmWatch(n.fd, uint32(watch)) // it is gone already if it has fired
	}, nil
}

func (n *writeNotifier) dispatch(events *os.File) {
	buffer := make([]byte, 4096)
	for {
		size, err := events.Read(buffer)
		if err != nil {
			return
		}
		n.mu.Lock()
		for rest := buffer[:size]; len(rest) > 0; {
			var event unix.InotifyEvent
			used, _ := binary.Decode(rest, binary.NativeEndian, &event) // the kernel gives whole events
			if written := n.waiting[int(event.Wd)]; written != nil {
				written.Ring()
			}
			rest = rest[used+int(event.Len):]
		}
		n.mu.Unlock()
	}
}

// close frees the instance. Every watch must have been stopped.
func (n *writeNotifier) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.events.Close()
	n.events = nil
}
