package allocdir

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"caravan/internal/bell"
)

// watcher wakes those who follow files. They share one inotify instance, since a user may have only 128, and it
// exists only while somebody follows.
type watcher struct {
	mu      sync.Mutex
	inotify *inotify
}

type inotify struct {
	fd      int
	file    *os.File
	watches map[int]map[bell.Bell]bool // by watch descriptor
}

// Watch returns a channel that gets a value after a file in a folder has been written, made or moved in.
func (d Dir) Watch(folder *os.File) (changed <-chan struct{}, stop func(), err error) {
	return d.tree.watcher.watch(handle(folder))
}

// watch returns a channel that gets a value after something has changed in a folder.
func (w *watcher) watch(folder string) (changed <-chan struct{}, stop func(), err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inotify == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return nil, nil, fmt.Errorf("starting inotify (see fs.inotify.max_user_instances): %w", err)
		}
		w.inotify = &inotify{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), watches: map[int]map[bell.Bell]bool{}}
		go w.relay(w.inotify)
	}
	const events = unix.IN_MODIFY | unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_ONLYDIR
	wd, err := unix.InotifyAddWatch(w.inotify.fd, folder, events)
	if err != nil {
		w.closeIfIdle()
		return nil, nil, fmt.Errorf("watching %s: %w", folder, err)
	}
	wake := bell.New()
	if w.inotify.watches[wd] == nil {
		w.inotify.watches[wd] = map[bell.Bell]bool{}
	}
	w.inotify.watches[wd][wake] = true
	return wake, sync.OnceFunc(func() { w.unwatch(wd, wake) }), nil
}

func (w *watcher) unwatch(wd int, wake bell.Bell) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.inotify.watches[wd], wake)
	if len(w.inotify.watches[wd]) == 0 {
		delete(w.inotify.watches, wd)
		_, _ = unix.InotifyRmWatch(w.inotify.fd, uint32(wd)) // gone already if the folder is
	}
	w.closeIfIdle()
}

func (w *watcher) closeIfIdle() {
	if len(w.inotify.watches) == 0 {
		w.inotify.file.Close()
		w.inotify = nil
	}
}

// relay passes events on until the instance is closed.
func (w *watcher) relay(in *inotify) {
	buffer := make([]byte, 4096)
	for {
		n, err := in.file.Read(buffer)
		if err != nil {
			return
		}
		w.mu.Lock()
		for events := buffer[:n]; len(events) > 0; {
			in.wake(int(int32(binary.NativeEndian.Uint32(events))))
			events = events[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(events[12:]):]
		}
		w.mu.Unlock()
	}
}

// wake tells the followers of one watch, or all of them if events were lost, which the kernel reports as -1.
func (in *inotify) wake(wd int) {
	if wd == -1 {
		for wd := range in.watches {
			in.wake(wd)
		}
	}
	for follower := range in.watches[wd] {
		follower.Ring()
	}
}
