package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
)

// Network carries connections between nodes. Only holders of the cluster key can exchange bytes over them.
type Network interface {
	Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
	Accept() (net.Conn, error)
	Close() error
}

// TLSNetwork is TCP with mutual TLS.
type TLSNetwork struct {
	listener *net.TCPListener
	keyring  func() *Keyring
}

// Listen binds the peer port. The keyring is asked for anew with each connection, since keys rotate.
func Listen(addr netip.AddrPort, keyring func() *Keyring) (*TLSNetwork, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return nil, fmt.Errorf("cannot listen for peers: %w", err)
	}
	return &TLSNetwork{listener, keyring}, nil
}

// Port returns the port that was bound.
func (n *TLSNetwork) Port() uint16 { return n.listener.Addr().(*net.TCPAddr).AddrPort().Port() }

// Dial implements Network.
func (n *TLSNetwork) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	// Peers watch each other, so TCP's own keep-alives would only add traffic.
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
	if err != nil {
		return nil, err
	}
	return tlsConn{tls.Client(conn, n.keyring().peerTLS()), n.keyring}, nil
}

// Accept implements Network. The handshake happens with the first read or write.
func (n *TLSNetwork) Accept() (net.Conn, error) {
	conn, err := n.listener.Accept()
	if err != nil {
		return nil, err
	}
	return tlsConn{tls.Server(conn, n.keyring().peerTLS()), n.keyring}, nil
}

// Close implements Network.
func (n *TLSNetwork) Close() error { return n.listener.Close() }

// tlsConn is a connection of a [TLSNetwork].
type tlsConn struct {
	*tls.Conn

	keyring func() *Keyring
}

// revoked reports whether the key that the peer showed has since been taken out of the keyring.
func (c tlsConn) revoked() bool { return c.keyring().verifyPeer(c.ConnectionState()) != nil }
