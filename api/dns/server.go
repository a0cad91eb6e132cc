// Package dns answers for the service catalog under Consul's names, such as web.service.consul.
package dns

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"caravan/api/internal/listen"
	"caravan/store"
)

const (
	// maxDatagram is the largest answer that is sent over UDP: one that no link has to split.
	maxDatagram  = 1232
	standardPort = 53
	forever      = 100 * 365 * 24 * time.Hour
)

// Server serves DNS on one address, over UDP and TCP.
type Server struct {
	state *store.Store
	udp   *net.UDPConn
	tcp   *net.TCPListener
	// forwarder is nil unless names outside .consul are passed on.
	forwarder *forwarder
}

// Listen opens a server that answers for the catalog and refuses all else. With port 0 it picks a free one.
func Listen(state *store.Store, address netip.AddrPort) (*Server, error) {
	const tries = 10 // to find a port that is free for both protocols
	for try := 1; ; try++ {
		s, err := bind(state, address, net.ListenConfig{})
		if address.Port() != 0 || !errors.Is(err, syscall.EADDRINUSE) || try == tries {
			return s, err
		}
	}
}

func bind(state *store.Store, address netip.AddrPort, config net.ListenConfig) (*Server, error) {
	tcp, err := config.Listen(context.Background(), "tcp", address.String())
	if err != nil {
		return nil, err
	}
	s := &Server{state: state, tcp: tcp.(*net.TCPListener)}
	udp, err := config.ListenPacket(context.Background(), "udp", s.Addr().String())
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	s.udp = udp.(*net.UDPConn)
	return s, nil
}

// freeBind lets a socket take an address that no link has yet.
func freeBind(_, _ string, socket syscall.RawConn) error {
	var refusal error
	err := socket.Control(func(fd uintptr) { refusal = syscall.SetsockoptInt(int(fd), syscall.SOL_IP, syscall.IP_FREEBIND, 1) })
	return errors.Join(err, refusal)
}

// ListenBridge opens a server on port 53 of the host's address on Docker's bridge, which after a boot may not be there
// yet. It passes other names to the host's resolvers. It answers no other machine, so it is no open resolver.
func ListenBridge(state *store.Store, gateway netip.Addr) (*Server, error) {
	s, err := bind(state, netip.AddrPortFrom(gateway, standardPort), net.ListenConfig{Control: freeBind})
	if err != nil {
		return nil, err
	}
	s.forwarder = newForwarder(gateway, func() ([]netip.AddrPort, error) { return resolversIn("/etc/resolv.conf", s.Addr()) })
	return s, nil
}

// Addr returns where the server listens.
func (s *Server) Addr() netip.AddrPort {
	address := s.tcp.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// Close frees the port of a server that was never run.
func (s *Server) Close() error { return errors.Join(s.udp.Close(), s.tcp.Close()) }

// Run serves until the context ends, and then frees the port and returns nil.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { s.serve(ctx, w, query) })
	for _, server := range []*dns.Server{
		// The default timeout would wake an idle node every two seconds, only to read again.
		{Handler: handler, PacketConn: s.udp, UDPSize: maxDatagram, ReadTimeout: forever},
		{Handler: handler, Listener: listen.Guard(s.tcp)},
	} {
		var stopped sync.WaitGroup
		server.NotifyStartedFunc = func() {
			stopped.Go(func() {
				<-ctx.Done()
				server.Shutdown() //nolint:errcheck // It fails only if the server has stopped already.
			})
		}
		group.Go(server.ActivateAndServe)
		defer stopped.Wait()
	}
	return group.Wait()
}

func (s *Server) serve(ctx context.Context, w dns.ResponseWriter, query *dns.Msg) {
	network, size := w.RemoteAddr().Network(), dns.MaxMsgSize
	edns := query.IsEdns0()
	if network == "udp" {
		size = dns.MinMsgSize
		if edns != nil {
			size = min(int(edns.UDPSize()), maxDatagram)
		}
	}
	var reply *dns.Msg
	switch {
	case query.Opcode != dns.OpcodeQuery || len(query.Question) != 1:
		reply = new(dns.Msg).SetRcode(query, dns.RcodeNotImplemented)
	case s.forwarder != nil && !s.forwarder.serves(w.RemoteAddr()):
		reply = new(dns.Msg).SetRcode(query, dns.RcodeRefused)
	case dns.IsSubDomain(zone, query.Question[0].Name):
		reply = s.answer(query)
	case s.forwarder != nil:
		reply = s.forwarder.forward(ctx, network, query)
	default:
		reply = new(dns.Msg).SetRcode(query, dns.RcodeRefused)
	}
	reply.RecursionAvailable = s.forwarder != nil
	if edns != nil && reply.IsEdns0() == nil {
		reply.SetEdns0(maxDatagram, false)
	}
	reply.Truncate(size)
	w.WriteMsg(reply) //nolint:errcheck // The client asks again.
}
