package cluster

import (
	"net"
	"slices"
	"testing"
)

type recordingConn struct {
	net.Conn

	writes []string
}

func (c *recordingConn) Write(p []byte) (int, error) {
	c.writes = append(c.writes, string(p))
	return len(p), nil
}

func TestAFrameIsOneWrite(t *testing.T) {
	const (
		ping = "\x00\x02\x00\x01\x00\x00\x00\x00\x00\x00\x00\x07"
		data = "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x0c" // of twelve bytes
	)
	conn := new(recordingConn)
	c := &carrier{Conn: conn}
	for _, part := range []string{ping, data, data, ping} { // the body looks like a header
		if n, err := c.Write([]byte(part)); n != len(part) || err != nil {
			t.Fatalf("wrote %d bytes of %d: %v", n, len(part), err)
		}
	}
	if want := []string{ping, data + data, ping}; !slices.Equal(conn.writes, want) {
		t.Errorf("got the writes %q, want %q", conn.writes, want)
	}
}
