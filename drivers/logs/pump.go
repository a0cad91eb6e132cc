package logs

import (
	"context"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Pump moves output from FIFOs into log files. A quiet FIFO costs one descriptor, and no goroutine or buffer.
//
// It has an epoll set of its own because the runtime's cannot mute a descriptor, and would wake this process
// for every write of a chatty task. Here a FIFO reports once, and again only after it has gone quiet.
type Pump struct {
	epoll   *os.File
	buffers sync.Pool

	mu    sync.Mutex
	pipes map[int32]*Pipe // by descriptor
}

// NewPump returns a pump, which moves nothing until it is run.
func NewPump() (*Pump, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("fcntl", err)
	}
	return &Pump{
		epoll:   os.NewFile(uintptr(fd), "log pump"),
		buffers: sync.Pool{New: func() any { return new(buffer) }},
		pipes:   map[int32]*Pipe{},
	}, nil
}

// Run moves output until ctx ends. What is in the FIFOs then stays there for the next reader.
func (p *Pump) Run(ctx context.Context) error {
	conn, err := p.epoll.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { p.epoll.Close() })()
	events := make([]unix.EpollEvent, 64)
	err = conn.Read(func(fd uintptr) bool {
		for {
			n, err := unix.EpollWait(int(fd), events, 0)
			if err != nil {
				return false
			}
			p.dispatch(events[:n])
			if n < len(events) {
				return false
			}
		}
	})
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("waiting for the output of tasks: %w", err)
}

func (p *Pump) dispatch(events []unix.EpollEvent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range events {
		if pipe := p.pipes[event.Fd]; pipe != nil {
			go pipe.flow()
		}
	}
}

// Attach starts moving what is written to the FIFO at path into a writer, which the pipe then owns.
func (p *Pump) Attach(path string, to *Writer) (*Pipe, error) {
	// As a writer too, we never see end of file, which epoll would report without pause.
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	pipe := &Pipe{pump: p, fd: fd, to: to}
	p.mu.Lock()
	p.pipes[int32(fd)] = pipe
	p.mu.Unlock()
	if err := p.control(unix.EPOLL_CTL_ADD, fd); err != nil {
		pipe.Detach()
		return nil, fmt.Errorf("watching %s: %w", path, err)
	}
	return pipe, nil
}

func (p *Pump) forget(fd int) {
	p.mu.Lock()
	delete(p.pipes, int32(fd))
	p.mu.Unlock()
	_ = p.control(unix.EPOLL_CTL_DEL, fd) // fails only if the pump has stopped
}

func (p *Pump) control(op, fd int) error {
	conn, err := p.epoll.SyscallConn()
	if err != nil {
		return err
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(fd)}
	if closed := conn.Control(func(epoll uintptr) { err = unix.EpollCtl(int(epoll), op, fd, &event) }); closed != nil {
		return closed
	}
	return err
}
