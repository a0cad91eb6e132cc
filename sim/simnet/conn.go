package simnet

import (
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"caravan/internal/bell"
)

// latest is how late a message may arrive whose connection has been reset at the sender's end.
const latest = time.Second

// pipe is one direction of a connection. The network's mutex guards it.
type pipe struct {
	Path
	segments []segment
	// heldSince is set from the first segment that was dropped until it is sent again.
	heldSince time.Time
	wake      bell.Bell
	back      *pipe
	// forgotten is set if the receiving host has lost power, and with it all knowledge of the connection.
	forgotten bool
}

// segment is some data, or the end of it.
type segment struct {
	data []byte
	end  error
	sent time.Time
	due  time.Time // zero while it is held
}

// filling returns the segment that has been written at this very instant, or nil.
//
// It may hold the header of one of yamux's frames, with the body yet to be written. yamux waits for a body with a mutex
// held, and the clock of a bubble stands still while any goroutine waits for a mutex. So whatever happens to the rest
// of such a segment must happen to all of it, or the world hangs.
func (p *pipe) filling() *segment {
	if last := len(p.segments) - 1; last >= 0 && p.segments[last].sent.Equal(time.Now()) {
		return &p.segments[last]
	}
	return nil
}

func (p *pipe) send(s segment, delay time.Duration) {
	n := p.From.network
	s.sent = time.Now()
	switch {
	case !p.heldSince.IsZero():
	case !n.carries(p.Path):
		p.heldSince, n.held[p] = s.sent, true
	case p.forgotten:
		p.bounce(delay)
		return
	default:
		s.due = s.sent.Add(delay)
	}
	if before := p.filling(); before != nil {
		before.due = s.due
	}
	p.segments = append(p.segments, s)
	if len(p.segments) == 1 {
		p.wake.Ring()
	}
}

// bounce answers with a reset.
func (p *pipe) bounce(after time.Duration) {
	p.segments = nil
	if !p.back.forgotten {
		p.back.send(segment{end: syscall.ECONNRESET}, after+p.From.network.delay())
	}
}

// resume delivers what was held, when the sender next tries.
func (p *pipe) resume() {
	due := p.heldSince
	for wait := firstRetransmit; !due.After(time.Now()); wait *= 2 {
		due = due.Add(wait)
	}
	p.heldSince = time.Time{}
	delete(p.From.network.held, p)
	if p.forgotten {
		p.bounce(time.Until(due))
	}
	for i := range p.segments {
		if p.segments[i].due.IsZero() {
			p.segments[i].due = due
		}
	}
	p.wake.Ring()
}

// conn is one end of a connection. Writes never block.
type conn struct {
	owner   *Endpoint
	remote  net.Addr
	in, out *pipe
	timer   *time.Timer // the reader's
	err     error       // set once this end is closed or reset
}

func newConns(dialler, listener *Endpoint) (near, far *conn) {
	there := &pipe{Path: Path{dialler.host, listener.host}, wake: bell.New()}
	back := &pipe{Path: Path{listener.host, dialler.host}, wake: bell.New(), back: there}
	there.back = back
	near = &conn{owner: dialler, remote: net.TCPAddrFromAddrPort(listener.addr), in: back, out: there, timer: time.NewTimer(0)}
	far = &conn{owner: listener, remote: net.TCPAddrFromAddrPort(dialler.addr), in: there, out: back, timer: time.NewTimer(0)}
	dialler.conns[near], listener.conns[far] = true, true
	return near, far
}

func (c *conn) Read(buffer []byte) (int, error) {
	for {
		count, due, err := c.take(buffer)
		switch {
		case count > 0 || err != nil || len(buffer) == 0:
			return count, err
		case due.IsZero():
			<-c.in.wake
		default:
			c.timer.Reset(time.Until(due))
			select {
			case <-c.in.wake:
			case <-c.timer.C:
			}
		}
	}
}

// take reads what has arrived, or else says when something will, if that is known.
func (c *conn) take(buffer []byte) (count int, due time.Time, err error) {
	n := c.owner.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.err != nil || len(c.in.segments) == 0 {
		return 0, due, c.err
	}
	first := &c.in.segments[0]
	if first.due.IsZero() || first.due.After(time.Now()) {
		return 0, first.due, nil
	}
	if first.end != nil {
		return 0, due, first.end
	}
	count = copy(buffer, first.data)
	first.data = first.data[count:]
	if len(first.data) == 0 {
		c.in.segments = slices.Delete(c.in.segments, 0, 1)
	}
	return count, due, nil
}

func (c *conn) Write(data []byte) (int, error) {
	n, p := c.owner.host.network, c.out
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	n.traffic.Bytes += len(data)
	p.To.traffic.Bytes += len(data)
	// What is written at one instant travels together, unless a cut has come in between.
	if last := p.filling(); last != nil && (!p.heldSince.IsZero() || n.carries(p.Path)) {
		last.data = append(last.data, data...)
	} else {
		n.traffic.Messages++
		p.To.traffic.Messages++
		p.send(segment{data: slices.Clone(data)}, n.delay())
	}
	if p.From.resets > 0 && n.random.Float64() < p.From.resets {
		time.AfterFunc(time.Nanosecond, c.reset) // once the segment is full
	}
	return len(data), nil
}

// reset breaks the connection at this end now. What is on its way to the other is lost, or late.
func (c *conn) reset() {
	n, p := c.owner.host.network, c.out
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.err != nil {
		return
	}
	late := time.Duration(n.random.Int64N(int64(latest)))
	if n.random.IntN(2) == 0 {
		p.segments, late = nil, 0
	}
	for i := range p.segments {
		if s := &p.segments[i]; !s.due.IsZero() {
			s.due = s.due.Add(late)
		}
	}
	p.send(segment{end: syscall.ECONNRESET}, n.delay())
	c.shut(syscall.ECONNRESET)
}

func (c *conn) Close() error {
	c.owner.host.network.mu.Lock()
	defer c.owner.host.network.mu.Unlock()
	c.close(false)
	return nil
}

func (c *conn) close(powerLost bool) {
	n := c.owner.host.network
	switch {
	case c.err != nil:
		return
	case powerLost:
		c.in.forgotten, c.out.heldSince = true, time.Time{}
		c.out.segments = slices.DeleteFunc(c.out.segments, func(s segment) bool { return s.due.IsZero() || s.sent.Equal(time.Now()) })
		delete(n.held, c.out)
	default:
		c.out.send(segment{end: io.EOF}, n.delay())
	}
	c.shut(net.ErrClosed)
}

func (c *conn) shut(err error) {
	c.err = err
	c.in.wake.Ring()
	delete(c.owner.conns, c)
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.owner.addr) }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

// Nothing that runs on these connections sets deadlines.

func (*conn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*conn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*conn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
