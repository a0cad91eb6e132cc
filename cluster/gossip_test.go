package cluster

import (
	"log/slog"
	"net"
	"net/netip"
	"testing"
)

func TestAnyPortIsOneThatIsFreeForUDPToo(t *testing.T) {
	// An address of its own keeps this from crowding other tests.
	anyPort := netip.MustParseAddrPort("127.0.46.48:0")
	for range 900 {
		taken, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(anyPort))
		check(t, err)
		t.Cleanup(func() { taken.Close() })
	}
	for range 300 {
		g, err := ListenGossip(anyPort, anyPort.Addr(), slog.New(slog.DiscardHandler))
		check(t, err)
		check(t, g.Close())
	}
}
