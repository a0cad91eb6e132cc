package transfer

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"caravan/internal/bubble"
	"caravan/storage/internal/treetest"
)

const oneWayDelay = 25 * time.Millisecond

// distantConn delivers each write oneWayDelay later.
type distantConn struct {
	net.Conn
	inFlight chan func()
}

func newDistantConn(t *testing.T, conn net.Conn) distantConn {
	c := distantConn{conn, make(chan func(), 1000)}
	t.Cleanup(func() { close(c.inFlight) })
	go func() {
		for deliver := range c.inFlight {
			deliver()
		}
	}()
	return c
}

func (c distantConn) Write(p []byte) (int, error) {
	data, due := slices.Clone(p), time.Now().Add(oneWayDelay)
	c.inFlight <- func() {
		time.Sleep(time.Until(due))
		_, _ = c.Conn.Write(data) // A lost write fails the round.
	}
	return len(p), nil
}

// In a bubble only the delay takes time, so the clock counts the trips.
func TestARoundTakesTwoRoundTrips(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		tree := Tree{Root: t.TempDir()}
		p := newPair(t, t.TempDir())
		p.sender.conn, p.receiver.conn = newDistantConn(t, p.near), newDistantConn(t, p.far)
		for round := range 2 {
			for i := range 50 {
				treetest.Write(t, fmt.Sprint(tree.Root, "/", i%5, "/", i), fmt.Sprint(round))
			}
			start := time.Now()
			p.round(tree)
			if took := time.Since(start); took != 4*oneWayDelay {
				t.Errorf("round %d took %v", round, took)
			}
		}
	})
}
