package api

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"

	"caravan/agent"
	"caravan/agent/config"
	"caravan/cluster"
	"caravan/model"
)

// certificates supplies the certificate of the TCP listener. It is made anew after each reload of the agent, which is how
// a renewed certificate file or a new cluster key takes effect without a restart.
type certificates struct {
	agent *agent.Agent
	log   *slog.Logger

	mu      sync.Mutex
	config  *config.Config
	keyring *cluster.Keyring
	current *tls.Certificate
}

func (c *certificates) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cfg, keyring := c.agent.Config(), c.agent.Keyring(); cfg != c.config || keyring != c.keyring {
		c.config, c.keyring = cfg, keyring
		switch certificate, err := newCertificate(cfg, keyring); {
		case err == nil:
			c.current = &certificate
		case c.current == nil:
			return nil, err
		default:
			c.log.Error("the API keeps its previous certificate", "error", err)
		}
	}
	return c.current, nil
}

func newCertificate(cfg *config.Config, keyring *cluster.Keyring) (tls.Certificate, error) {
	if cfg.TLS.CertFile != "" {
		certificate, err := cfg.TLS.LoadCertificate()
		if err != nil {
			err = fmt.Errorf("load the certificate %s: %w", cfg.TLS.CertFile, err)
		}
		return certificate, err
	}
	hosts, err := hostsOf(cfg)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("find this machine's names for its certificate: %w", err)
	}
	return keyring.Authority().Issue(hosts...), nil
}

// hostsOf returns the names and addresses by which a client may know the listener.
func hostsOf(cfg *config.Config) ([]string, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	// A certificate can hold only names in ASCII.
	hosts := slices.DeleteFunc([]string{"localhost", hostname, cfg.Name}, func(name string) bool { return !model.IsWord(name, ".-_") })
	if address := cfg.HTTPAddr().Addr(); !address.IsUnspecified() {
		return append(hosts, address.WithZone("").String()), nil
	}
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		hosts = append(hosts, address.(*net.IPNet).IP.String())
	}
	return hosts, err
}
