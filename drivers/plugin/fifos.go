package plugin

import (
	"sync"
	"syscall"

	"caravan/drivers"
)

// fifos holds tasks' FIFOs open without reading them. A FIFO forgets its contents when its last holder
// goes, so this keeps the output of a task that ends while its plugin is dead.
type fifos struct {
	mu   sync.Mutex
	held map[drivers.TaskID][]int
}

func (f *fifos) hold(id drivers.TaskID, paths []string) {
	var fds []int
	for _, path := range paths {
		// It does not exist if the task has ended or keeps no logs.
		if fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0); err == nil {
			fds = append(fds, fd)
		}
	}
	f.replace(id, fds)
}

func (f *fifos) release(id drivers.TaskID) { f.replace(id, nil) }

func (f *fifos) replace(id drivers.TaskID, fds []int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	closeAll(f.held[id])
	delete(f.held, id)
	if len(fds) > 0 {
		f.held[id] = fds
	}
}

func (f *fifos) releaseAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, fds := range f.held {
		closeAll(fds)
	}
	clear(f.held)
}

func closeAll(fds []int) {
	for _, fd := range fds {
		syscall.Close(fd)
	}
}
