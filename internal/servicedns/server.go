// Package servicedns answers for the service catalog under Consul's names, such as web.service.consul. The
// agent runs one such server for the node, and the Docker plugin one for its containers.
package servicedns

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

	"caravan/internal/listen"
)

const (
	// maxDatagram is the largest answer that is sent over UDP: one that no link has to split.
	maxDatagram = 1232
	// answerPatience is how long a query waits for its source, and to learn who asks.
	answerPatience = 2 * time.Second
	standardPort   = 53
	forever        = 100 * 365 * 24 * time.Hour
)

// Server serves DNS on one address, over UDP and TCP.
type Server struct {
	source Source
	udp    *net.UDPConn
	tcp    *net.TCPListener
	// forwarder is nil unless names outside .consul are passed on.
	forwarder   *forwarder
	namespaceOf NamespaceOf
}

// NamespaceOf returns the namespace of the task that a query has come from, or "" if that is not known.
type NamespaceOf func(ctx context.Context, asker netip.Addr) string

// Listen opens a server that answers for the catalog and refuses all else. With port 0 it picks a free one.
func Listen(source Source, address netip.AddrPort) (*Server, error) {
	const tries = 10 // to find a port that is free for both protocols
	for try := 1; ; try++ {
		s, err := bind(source, address)
		if address.Port() != 0 || !errors.Is(err, syscall.EADDRINUSE) || try == tries {
			return s, err
		}
	}
}

func bind(source Source, address netip.AddrPort) (*Server, error) {
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	s := &Server{source: source, tcp: tcp, namespaceOf: func(context.Context, netip.Addr) string { return "" }}
	s.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(s.Addr()))
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	return s, nil
}

// ListenBridge opens a server for containers, on the host's address on Docker's bridge. It passes other names to the
// host's resolvers. It answers no other machine, so it is no open resolver.
func ListenBridge(source Source, address netip.AddrPort, namespaceOf NamespaceOf) (*Server, error) {
	s, err := bind(source, address)
	if err != nil {
		return nil, err
	}
	s.namespaceOf = namespaceOf
	s.forwarder = newForwarder(address.Addr(), func() ([]netip.AddrPort, error) { return resolversIn("/etc/resolv.conf", address) })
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
		reply = s.answer(ctx, w.RemoteAddr(), query)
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

func (s *Server) answer(ctx context.Context, asker net.Addr, query *dns.Msg) *dns.Msg {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	return answer(ctx, s.source, query, func() string {
		from, _ := netip.ParseAddrPort(asker.String()) // both kinds of socket give one
		return s.namespaceOf(ctx, from.Addr())
	})
}
