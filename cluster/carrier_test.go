package cluster

import (
	"net"
	"syscall"
	"testing"
	"testing/synctest"

	"caravan/internal/bubble"
)

// ending is a connection whose writes fail, and whose reader notices its end only when it is told to.
type ending struct {
	net.Conn

	closed  chan struct{}
	noticed chan struct{}
}

func (c *ending) Write([]byte) (int, error) { return 0, syscall.EPIPE }
func (c *ending) Read([]byte) (int, error)  { <-c.noticed; return 0, net.ErrClosed }
func (c *ending) Close() error              { c.closed <- struct{}{}; return nil }

func TestASessionEndsOnlyOnceItsReaderHas(t *testing.T) {
	for name, end := range map[string]func(*link){
		"it is closed":  (*link).close,
		"a write fails": func(l *link) { l.ping() },
	} {
		bubble.Test(t, func(t *testing.T) {
			conn := &ending{closed: make(chan struct{}, 2), noticed: make(chan struct{})}
			l := new(Cluster).newLink(conn, new(greeting), origin{})
			go end(l)
			synctest.Wait()
			if len(conn.closed) == 0 || l.session.IsClosed() {
				t.Errorf("when %s, the session is closed before its connection, and readers would spin", name)
			}
			close(conn.noticed)
			<-l.closed()
		})
	}
}
