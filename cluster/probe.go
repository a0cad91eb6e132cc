package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"

	"github.com/hashicorp/memberlist"
)

// Probe tries out a join address and a key without joining: the cluster learns nothing of the caller. It returns
// this machine's address on the way to that cluster. If the key is not the cluster's, the error is ErrForeignKey.
func Probe(ctx context.Context, ring *Keyring, target string) (netip.Addr, error) {
	peers, err := askForPeers(ctx, ring, target)
	if err != nil {
		return netip.Addr{}, err
	}
	var first error
	for _, peer := range peers[:min(len(peers), probedPeers)] {
		local, err := shakeHands(ctx, ring, peer)
		if err == nil {
			return local, nil
		}
		if first == nil {
			first = err
		}
	}
	return netip.Addr{}, fmt.Errorf("its gossip answers, but its port for peers does not: %w", first)
}

// probedPeers bounds how many peers a probe tries, since each may take a whole timeout.
const probedPeers = 3

// askForPeers exchanges member lists with a node, and returns the peer addresses in its list.
func askForPeers(ctx context.Context, ring *Keyring, target string) ([]netip.AddrPort, error) {
	quiet := slog.New(slog.DiscardHandler)
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	g, err := ListenGossip(netip.AddrPortFrom(loopback, 0), loopback, quiet)
	if err != nil {
		return nil, err
	}
	if err := g.Configure(ring, nil); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	heard := new(memberCollector)
	config := memberlist.DefaultLANConfig()
	config.Transport, config.Keyring, config.Alive = g.transport, g.keys, heard
	config.Logger, config.TCPTimeout = slog.NewLogLogger(quiet.Handler(), slog.LevelDebug), handshakeTimeout
	list, err := memberlist.Create(config)
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	defer list.Shutdown() //nolint:errcheck // It never fails.
	err = g.join(ctx, list, target)
	if len(heard.peers) > 0 {
		return heard.peers, nil // one of a name's addresses is enough
	} else if err == nil {
		err = errors.New("it knows of no node")
	}
	return nil, err
}

// memberCollector notes the members that memberlist hears of, and admits none. Since that goes for the prober too, the
// list that it sends is empty.
type memberCollector struct{ peers []netip.AddrPort }

func (o *memberCollector) NotifyAlive(member *memberlist.Node) error {
	if addr, err := netip.ParseAddrPort(string(member.Meta)); err == nil && !slices.Contains(o.peers, addr) {
		o.peers = append(o.peers, addr)
	}
	return errors.New("only looking")
}

func shakeHands(ctx context.Context, ring *Keyring, peer netip.AddrPort) (local netip.Addr, err error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: ring.peerTLS()}).DialContext(ctx, "tcp", peer.String())
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(), nil
}
