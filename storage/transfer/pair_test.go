package transfer

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/rig"
	"caravan/storage/internal/treetest"
)

var must = treetest.Must

// pair is a sender and its receiver, on a connection with no buffer at all.
type pair struct {
	tb       testing.TB
	near     *faultyConn
	far      net.Conn
	sender   *Sender
	receiver *Receiver
	progress func(done int64)
}

// newPair trusts a stamp after one tick of the clock, so that tests need not wait a second to see files skipped.
func newPair(tb testing.TB, dir string) *pair {
	near, far := net.Pipe()
	tb.Cleanup(func() { near.Close(); far.Close() })
	p := &pair{tb: tb, near: &faultyConn{Conn: near}, far: far, receiver: NewReceiver(far, dir)}
	p.sender = NewSender(p.near)
	p.sender.settleTime = 0
	return p
}

func (p *pair) try(ctx context.Context, tree Tree, send func(context.Context, Tree) (Stats, error)) (stats Stats, sendErr, receiveErr error) {
	var received Stats
	done := make(chan struct{})
	go func() {
		defer close(done)
		received, receiveErr = p.receiver.Receive(ctx, p.progress)
	}()
	stats, sendErr = send(ctx, tree)
	<-done
	if sendErr == nil && received != stats {
		p.tb.Errorf("the sender reports %+v, and the receiver %+v", stats, received)
	}
	return stats, sendErr, receiveErr
}

func (p *pair) round(tree Tree) Stats {
	p.tb.Helper()
	stats, sendErr, receiveErr := p.try(p.tb.Context(), tree, p.sender.Send)
	must(p.tb, errors.Join(sendErr, receiveErr))
	return stats
}

// faultyConn counts the bytes written, and breaks after breakAfter of them if that is not 0.
type faultyConn struct {
	net.Conn
	written, breakAfter int
}

func (c *faultyConn) Write(p []byte) (int, error) {
	if c.breakAfter == 0 || c.written+len(p) <= c.breakAfter {
		c.written += len(p)
		return c.Conn.Write(p)
	}
	n, _ := c.Conn.Write(p[:c.breakAfter-c.written])
	c.Close()
	return n, net.ErrClosed
}

// replayConn is a connection made of any reader and writer.
type replayConn struct {
	io.Reader
	io.Writer
}

func (replayConn) SetDeadline(time.Time) error { return nil }

// awaitTick returns when the clock of files is past every change made so far. It is the kernel's clock, so it can
// only be polled, in a bubble too.
func awaitTick(tb testing.TB) {
	var now unix.Timespec
	must(tb, unix.ClockGettime(unix.CLOCK_REALTIME, &now))
	for {
		clock, err := fileClock()
		must(tb, err)
		if clock.After(time.Unix(now.Unix())) {
			return
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil) // An interruption only shortens the wait.
	}
}

// stampedDir returns a temporary folder on a filesystem where files can be skipped.
func stampedDir(tb testing.TB) string {
	dir := tb.TempDir()
	var stat unix.Statfs_t
	must(tb, unix.Statfs(dir, &stat))
	if !keepsCtime(uint32(stat.Type)) {
		rig.Missing(tb, "a TMPDIR on ext4, XFS or Btrfs")
	}
	return dir
}
