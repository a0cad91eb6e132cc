package api

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"syscall"

	"caravan/api/dns"
	"caravan/api/internal/access"
	"caravan/api/internal/listen"
	"caravan/model"
)

// The files that the API keeps in the data folder, and the group that may open the socket.
const (
	SocketName     = "agent.sock"
	AdminTokenName = "admin.token"
	socketGroup    = "caravan"
)

// Listen makes the admin token and opens the socket, the TCP port and the DNS port: all of them, or none.
// Clients that connect before Run is called wait for it.
func (s *Server) Listen() error {
	config := s.agent.Config()
	secret, err := access.AdminSecret(filepath.Join(config.DataDir, AdminTokenName))
	if err != nil {
		return err
	}
	s.gate = access.NewGate(access.Options{
		Store: s.store, Now: s.agent.Now, AdminSecret: secret, TaskOf: s.agent.TaskOf,
		Cookie: "caravan-" + model.Short(s.agent.ID()),
	})
	if s.tcp, err = s.listenTCP(); err != nil {
		return fmt.Errorf("open the HTTP API: %w", advise(err, "ports.http"))
	}
	if s.dns, err = dns.Listen(s.store, config.DNSAddr()); err != nil {
		return errors.Join(fmt.Errorf("open DNS: %w", advise(err, "ports.dns")), s.tcp.listener.Close())
	}
	if s.socket, err = listen.Unix(filepath.Join(config.DataDir, SocketName), socketGroup); err != nil {
		return errors.Join(err, s.tcp.listener.Close(), s.dns.Close())
	}
	return nil
}

func advise(err error, setting string) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w; stop what uses that port, or set %s in the config", err, setting)
	}
	return err
}

// URL returns where clients reach the TCP listener. It is valid after Listen.
func (s *Server) URL() string {
	address := s.tcp.address
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(s.self().HostNetworks[model.DefaultHostNetwork], address.Port())
	}
	if s.tcp.secure() {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// network is the TCP listener.
type network struct {
	listener net.Listener
	address  netip.AddrPort
	// identity is nil if the listener speaks plain HTTP.
	identity *identity
}

func (n *network) secure() bool { return n.identity != nil }

func (s *Server) listenTCP() (*network, error) {
	config := s.agent.Config()
	address := config.HTTPAddr()
	var tcp network
	if config.TLS.CertFile != "" || !address.Addr().IsLoopback() {
		tcp.identity = &identity{agent: s.agent, log: s.log}
		if _, err := tcp.identity.certificate(nil); err != nil {
			return nil, err
		}
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	tcp.address = netip.AddrPortFrom(address.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
	tcp.listener = listen.Guard(listener)
	if tcp.secure() {
		tcp.listener = tls.NewListener(tcp.listener, &tls.Config{GetCertificate: tcp.identity.certificate, MinVersion: tls.VersionTLS12})
	}
	return &tcp, nil
}
