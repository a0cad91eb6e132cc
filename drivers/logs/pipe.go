package logs

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A pipe is grown only while its task is chatty, since the kernel limits the total for each user.
	smallPipe = 64 << 10
	largePipe = 1 << 20

	// Output gathers for this long between moves, and for less when a task is about to fill its pipe.
	longPause  = 4 * time.Millisecond
	shortPause = time.Millisecond
)

type buffer [2 * longestLine]byte

// Pipe is one FIFO that a pump empties.
type Pipe struct {
	pump *Pump

	mu    sync.Mutex
	fd    int // negative once detached
	to    *Writer
	grown bool
}

// Close moves what the FIFO holds now into the log files, and detaches.
func (p *Pipe) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fd >= 0 {
		p.drain()
		p.release()
	}
}

// Detach stops reading, and leaves what the FIFO holds for the next reader.
func (p *Pipe) Detach() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fd >= 0 {
		p.release()
	}
}

func (p *Pipe) release() {
	p.pump.forget(p.fd)
	unix.Close(p.fd)
	p.fd = -1
	p.to.Close()
}

// flow moves output in batches until the task goes quiet.
func (p *Pipe) flow() {
	for pause, more := p.batch(); more; pause, more = p.batch() {
		if pause == shortPause {
			// A flood keeps its thread. A sleep in the runtime would wake several others for each batch.
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil) // a signal only cuts the pause short
		} else {
			time.Sleep(pause)
		}
	}
}

// batch moves what has gathered, and says how long to wait for more, unless there was nothing.
func (p *Pipe) batch() (pause time.Duration, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fd < 0 {
		return 0, false
	}
	switch moved := p.drain(); {
	case moved == 0:
		p.grow(false)
		p.to.Close()
		_ = p.pump.control(unix.EPOLL_CTL_MOD, p.fd) // fails only if the pump has stopped
		return 0, false
	case !p.grown && moved >= smallPipe/2:
		p.grow(true)
		return 0, true // if it could not grow, any pause would hold the task up
	case moved >= largePipe/2:
		return shortPause, true
	default:
		return longPause, true
	}
}

func (p *Pipe) grow(large bool) {
	if large == p.grown {
		return
	}
	size := smallPipe
	if large {
		size = largePipe
	}
	if _, err := unix.FcntlInt(uintptr(p.fd), unix.F_SETPIPE_SZ, size); err == nil {
		p.grown = large
	}
}

// drain moves the bytes that are in the FIFO now, and no more, so that no writer can keep it going.
func (p *Pipe) drain() (moved int) {
	waiting, err := unix.IoctlGetUint32(p.fd, unix.TIOCINQ) // FIONREAD
	if err != nil {
		return 0
	}
	for moved < int(waiting) {
		n := p.splice(int(waiting) - moved)
		if n == 0 {
			n = p.copy()
		}
		if n == 0 {
			break
		}
		moved += n
	}
	return moved
}

// splice has the kernel move up to limit bytes. It stops short of the file's end, where lines must be seen.
func (p *Pipe) splice(limit int) int {
	w := p.to
	if w.dropped > 0 || !w.open() { // the writer must first mark the gap
		return 0
	}
	room := w.maxSize - longestLine - w.size
	if room <= 0 {
		return 0
	}
	if limit >= largePipe/4 {
		w.reserve(int64(limit))
	}
	w.noteTime()
	n, err := unix.Splice(p.fd, nil, int(w.file.Fd()), &w.size, int(min(int64(limit), room)), unix.SPLICE_F_NONBLOCK)
	if err != nil {
		return 0
	}
	return int(n)
}

// copy moves one buffer's worth through the writer, which rotates, or drops what it cannot store.
func (p *Pipe) copy() int {
	buf := p.pump.buffers.Get().(*buffer)
	defer p.pump.buffers.Put(buf)
	n, err := unix.Read(p.fd, buf[:])
	if err != nil {
		return 0
	}
	_, _ = p.to.Write(buf[:n]) // never fails
	return n
}
