package api

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"syscall"

	"caravan/agent/dnsfeed"
	"caravan/api/internal/access"
	"caravan/api/internal/consul"
	"caravan/internal/listen"
	"caravan/internal/servicedns"
	"caravan/model"
)

// The files that the API keeps in the data folder, and the group that may open the socket.
const (
	SocketName     = "agent.sock"
	AdminTokenName = "admin.token"
	socketGroup    = "caravan"
)

// Listen makes the admin token and opens the socket and the ports of the API, DNS and Consul's API: all of them, or none.
// Clients that connect before Run is called wait for it.
func (s *Server) Listen() error {
	a := s.backend.agent
	config := a.Config()
	secret, err := access.AdminSecret(filepath.Join(config.DataDir, AdminTokenName))
	if err != nil {
		return err
	}
	s.tcp, err = listenTCP(s.backend, s.log)
	if err != nil {
		return fmt.Errorf("open the HTTP API: %w", advise(err, "ports.http"))
	}
	s.dns, err = servicedns.Listen(dnsfeed.Source(a.Store()), config.DNSAddr())
	if err != nil {
		return errors.Join(fmt.Errorf("open DNS: %w", advise(err, "ports.dns")), s.tcp.Close())
	}
	s.socket, err = listen.Unix(filepath.Join(config.DataDir, SocketName), socketGroup)
	if err != nil {
		return errors.Join(err, s.tcp.Close(), s.dns.Close())
	}
	if port := config.Ports.Consul; port != nil {
		s.consul, err = net.Listen("tcp", netip.AddrPortFrom(config.Addresses.Consul.Value(), *port).String())
		if err != nil {
			return errors.Join(fmt.Errorf("open Consul's API: %w", advise(err, "ports.consul")), s.tcp.Close(), s.dns.Close(), s.socket.Close())
		}
	}
	auth := access.NewAuthenticator(access.Options{
		Store: a.Store(), Now: s.Now, AdminSecret: secret, TaskOf: a.TaskOf, Cookie: "caravan-" + model.Short(a.ID()),
	})
	dashboard := newDashboard(s.backend, auth, s.tcp)
	s.router = newRouter(auth, dashboard, routes(s.backend, s.tcp, dashboard, s.log), s.log)
	s.router.public = publicRoutes(s.backend)
	s.router.consul = consul.New(a.Store(), auth, a.ID())
	return nil
}

func advise(err error, setting string) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w; stop what uses that port, or set %s in the config", err, setting)
	}
	return err
}

// URL returns where clients reach the TCP listener. It is valid after Listen.
func (s *Server) URL() string { return s.tcp.url() }

// tcpListener is the listener that clients on other machines may reach.
type tcpListener struct {
	net.Listener

	backend *backend
	address netip.AddrPort
	// secure is set if it speaks TLS.
	secure bool
}

func (l *tcpListener) url() string {
	address := l.address
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(l.backend.self().HostNetworks[model.DefaultHostNetwork], address.Port())
	}
	if l.secure {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

func listenTCP(b *backend, log *slog.Logger) (*tcpListener, error) {
	config := b.agent.Config()
	address := config.HTTPAddr()
	tcp := &tcpListener{backend: b, secure: config.TLS.CertFile != "" || !address.Addr().IsLoopback()}
	certificates := &certificates{agent: b.agent, log: log}
	if tcp.secure {
		if _, err := certificates.get(nil); err != nil {
			return nil, err
		}
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	tcp.address = netip.AddrPortFrom(address.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
	tcp.Listener = listen.Guard(listener)
	if tcp.secure {
		tcp.Listener = tls.NewListener(tcp.Listener, &tls.Config{GetCertificate: certificates.get, MinVersion: tls.VersionTLS12})
	}
	return tcp, nil
}
