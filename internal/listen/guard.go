package listen

import (
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxConnections is how many connections one listener holds. Any more are closed at once.
	MaxConnections = 2048
	// WriteTimeout is how long a client may take over each piece of an answer before it is dropped.
	WriteTimeout = 30 * time.Second
	// piece is small enough that a slow link is not taken for a client that has stopped reading.
	piece = 128 << 10
)

// Guard returns a listener that enforces [MaxConnections] and [WriteTimeout]. The limit sits on the connection, so
// it covers replies, streams, websockets and proxied requests alike, and an idle stream costs no timer.
func Guard(listener net.Listener) net.Listener { return &guard{Listener: listener} }

type guard struct {
	net.Listener

	open atomic.Int32
}

func (g *guard) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		guarded := &guardedConn{Conn: conn, release: sync.OnceFunc(func() { g.open.Add(-1) })}
		if g.open.Add(1) <= MaxConnections {
			return guarded, nil
		}
		guarded.Close()
	}
}

type guardedConn struct {
	net.Conn

	release func()
}

func (c *guardedConn) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, piece) {
		if err := c.SetWriteDeadline(time.Now().Add(WriteTimeout)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(part)
		written += n
		if err != nil {
			c.Close() // which also ends the read that keeps the request's context alive
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http deliver an error to a client that is still sending.
func (c *guardedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *guardedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
