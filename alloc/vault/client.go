// Package vault talks to Vault or OpenBao for a node's tasks.
//
// Each task has a [Session], which holds its token and the secrets that its templates read, and keeps both valid.
// Whatever goes wrong, a session keeps what it last had and tries again: it is for its user to wait, or to go on.
package vault

import (
	"cmp"
	"crypto/tls"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/vault/api"

	"caravan/internal/bell"
)

const (
	// requestTimeout includes the wait for a free connection.
	requestTimeout = 30 * time.Second
	// maxConnections keeps a node that starts a thousand tasks from opening a thousand connections.
	maxConnections = 32
)

// Config says where Vault is.
type Config struct {
	Address string
	// Namespace and Role are for tasks that name none.
	Namespace, Role string
	// AuthPath is where the JWT auth method is mounted.
	AuthPath string
	TLS      api.TLSConfig
}

// Client is a node's connection to Vault, which all its sessions share.
type Client struct {
	config Config

	mu   sync.Mutex
	base *api.Client // only ever copied, which the library does without a lock
	// unwanted holds the tokens that have yet to be revoked.
	unwanted []State
	wake     bell.Bell
}

// NewClient reads the certificates that the config names, and contacts nothing.
func NewClient(config Config) (*Client, error) {
	settings := &api.Config{Address: config.Address, Timeout: requestTimeout, HttpClient: &http.Client{
		Transport: &http.Transport{
			TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, ForceAttemptHTTP2: true,
			MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: 90 * time.Second,
			// Without these, a connection to a machine that has died would take every request for minutes.
			HTTP2: &http.HTTP2Config{SendPingTimeout: requestTimeout}, TLSHandshakeTimeout: requestTimeout,
		},
		// The library follows a standby's redirect itself, and refuses one from TLS to plain text.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if err := settings.ConfigureTLS(&config.TLS); err != nil {
		return nil, err
	}
	base, err := api.NewClient(settings)
	if err != nil {
		return nil, err
	}
	return &Client{config: config, base: base, wake: bell.New()}, nil
}

// Namespace returns the namespace of a task that names one, or none.
func (c *Client) Namespace(named string) string { return cmp.Or(named, c.config.Namespace) }

// as returns a client that sends this token and namespace, and not those in the agent's own environment.
func (c *Client) as(namespace, token string) *api.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	client := c.base.WithNamespace(namespace)
	client.SetToken(token)
	return client
}
