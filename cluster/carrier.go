package cluster

import (
	"net"
	"sync/atomic"
)

// carrier is the connection under a link's session.
type carrier struct {
	net.Conn

	reads atomic.Uint64 // any bytes at all show that the peer is there
}

// Read counts the reads that brought something.
func (c *carrier) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.reads.Add(1)
	}
	return n, err
}

// Write closes the connection if it fails, and leaves that for Read to report: see [link.close].
func (c *carrier) Write(p []byte) (int, error) {
	if _, err := c.Conn.Write(p); err != nil {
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
