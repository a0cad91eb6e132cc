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

// identity is the certificate of the TCP listener. It is made anew after each reload of the agent, which is how
// a renewed certificate file or a new cluster key takes effect without a restart.
type identity struct {
	agent *agent.Agent
	log   *slog.Logger

	mu      sync.Mutex
	config  *config.Config
	keyring *cluster.Keyring
	current *tls.Certificate
}

func (i *identity) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if cfg, keyring := i.agent.Config(), i.agent.Keyring(); cfg != i.config || keyring != i.keyring {
		i.config, i.keyring = cfg, keyring
		switch certificate, err := newCertificate(cfg, keyring); {
		case err == nil:
			i.current = &certificate
		case i.current == nil:
			return nil, err
		default:
			i.log.Error("the API keeps its previous certificate", "error", err)
		}
	}
	return i.current, nil
}

func newCertificate(cfg *config.Config, keyring *cluster.Keyring) (tls.Certificate, error) {
	if cfg.TLS.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(cfg.TLS.CertFile, cfg.TLS.KeyFile)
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
