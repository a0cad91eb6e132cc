package cluster

import (
	"encoding/binary"
	"net"
	"slices"
	"sync/atomic"
)

// From yamux's specification: a frame's header has its type in the second byte, and ends with a length.
const (
	headerSize = 12
	dataFrame  = 0
)

// carrier is the connection under a link's session.
type carrier struct {
	net.Conn

	reads  atomic.Uint64 // any bytes at all show that the peer is there
	header []byte        // of a frame whose body is yet to be written
}

// Read counts the reads that brought something.
func (c *carrier) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.reads.Add(1)
	}
	return n, err
}

// Write sends a frame's header along with its body. yamux writes them one after the other, from one goroutine,
// which would cost two TLS records, two packets and two wake-ups of the peer.
//
// A failure closes the connection, and is left for Read to report: see [link.close].
func (c *carrier) Write(p []byte) (int, error) {
	frame := p
	if c.header != nil {
		frame, c.header = slices.Concat(c.header, p), nil
	} else if len(p) == headerSize && p[1] == dataFrame && binary.BigEndian.Uint32(p[8:]) > 0 {
		c.header = slices.Clone(p)
		return len(p), nil
	}
	if _, err := c.Conn.Write(frame); err != nil {
		c.Close()
	}
	return len(p), nil
}

// Close does not wait, as a relayed connection would for its last frame. While a session is closing its connection,
// every reader of its streams spins.
func (c *carrier) Close() error {
	go c.Conn.Close()
	return nil
}
