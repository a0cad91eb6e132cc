package simnet_test

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"caravan/internal/bubble"
	"caravan/sim/simnet"
)

// pair is two hosts and a connection between them.
type pair struct {
	*simnet.Network
	client, server *simnet.Host
	listener       *simnet.Endpoint
	near, far      net.Conn
}

func connect(t *testing.T) pair {
	addr := netip.MustParseAddrPort("10.0.0.1:1")
	p := pair{Network: simnet.New(1, time.Millisecond)}
	p.client, p.server = p.NewHost(), p.NewHost()
	p.listener = p.server.Listen(addr)
	var dialErr, acceptErr error
	p.near, dialErr = p.client.Listen(netip.MustParseAddrPort("10.0.0.2:1")).Dial(t.Context(), addr)
	p.far, acceptErr = p.listener.Accept()
	if err := errors.Join(dialErr, acceptErr); err != nil {
		t.Fatal(err)
	}
	return p
}

func write(t *testing.T, conn net.Conn, text string) {
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
}

func TestACutHoldsDataUntilTheNextRetransmission(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := connect(t)
		began := time.Now()
		time.AfterFunc(2*time.Second, p.Cut(simnet.Path{From: p.client, To: p.server}))
		write(t, p.near, "one ")
		time.Sleep(2500 * time.Millisecond)
		write(t, p.near, "two")
		p.near.Close()
		got, err := io.ReadAll(p.far)
		if took := time.Since(began); string(got) != "one two" || err != nil || took != 3*time.Second {
			t.Errorf("read %q and %v after %v", got, err, took)
		}
	})
}

func TestADeadProcessClosesItsConnections(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := connect(t)
		write(t, p.far, "last words")
		p.listener.Kill()
		if got, err := io.ReadAll(p.near); string(got) != "last words" || err != nil {
			t.Errorf("read %q and %v", got, err)
		}
	})
}

func TestAHostThatLostPowerResetsItsConnectionsOnceItIsBack(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := connect(t)
		p.server.SetPower(false)
		p.listener.Kill()
		began := time.Now()
		time.AfterFunc(time.Minute, func() { p.server.SetPower(true) })
		write(t, p.near, "anyone there?")
		if _, err := io.ReadAll(p.near); !errors.Is(err, syscall.ECONNRESET) || time.Since(began) < time.Minute {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
