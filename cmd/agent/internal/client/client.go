// Package client is the command line's connection to an agent: Nomad's own client, with the ways to find the
// agent, to name things by prefix, to wait for changes, and to say what to do when a request fails.
package client

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/model"
)

// DefaultAddress is where an installed agent listens.
const DefaultAddress = "unix:///var/lib/caravan/agent.sock"

// Flags returns the flags that say which agent to ask, and as whom.
func Flags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "address", Usage: "the agent, as unix://PATH or an HTTP URL ($NOMAD_ADDR, else " + DefaultAddress + ")"},
		&cli.StringFlag{Name: "token", Usage: "the API token, which TCP needs ($NOMAD_TOKEN)"},
		&cli.StringFlag{Name: "region", Usage: `"global", which every cluster is`, Validator: checkRegion},
		&cli.StringFlag{Name: "ca-cert", Usage: "a PEM file of the authority to trust ($NOMAD_CACERT)"},
		&cli.StringFlag{Name: "ca-path", Usage: "a folder of such files ($NOMAD_CAPATH)"},
		&cli.StringFlag{Name: "client-cert", Usage: "a PEM certificate to present ($NOMAD_CLIENT_CERT)"},
		&cli.StringFlag{Name: "client-key", Usage: "that certificate's key ($NOMAD_CLIENT_KEY)"},
		&cli.StringFlag{Name: "tls-server-name", Usage: "the name to expect in the agent's certificate ($NOMAD_TLS_SERVER_NAME)"},
		&cli.BoolFlag{Name: "tls-skip-verify", Aliases: []string{"insecure"}, Usage: "trust any certificate, which is unsafe ($NOMAD_SKIP_VERIFY)"},
	}
}

func checkRegion(region string) error {
	if region != model.Region {
		return fmt.Errorf("a cluster is one region, %q; name another cluster with -address", model.Region)
	}
	return nil
}

// Client talks to one agent.
type Client struct {
	*nomad.Client

	address   string // as the user gave it
	namespace string
	token     string
	// confined is set if the flag names the namespace, so that IDs are not sought in others.
	confined bool
}

// New returns a client for the agent that the [Flags] or the environment name. It sends nothing yet.
func New(cmd *cli.Command) (*Client, error) {
	address := strings.TrimSpace(cmp.Or(cmd.String("address"), os.Getenv("NOMAD_ADDR"), DefaultAddress))
	if scheme, _, _ := strings.Cut(address, "://"); scheme != "unix" && scheme != "http" && scheme != "https" {
		return nil, fmt.Errorf("the address %q must begin with unix://, http:// or https://", address)
	}
	config := nomad.DefaultConfig()
	config.Address = address
	tls := config.TLSConfig
	for flag, setting := range map[string]*string{
		"token": &config.SecretID, "namespace": &config.Namespace,
		"ca-cert": &tls.CACert, "ca-path": &tls.CAPath, "tls-server-name": &tls.TLSServerName,
		"client-cert": &tls.ClientCert, "client-key": &tls.ClientKey,
	} {
		// A script that was saved with CRLF leaves a CR at the end of each variable that it exports.
		*setting = strings.TrimSpace(cmp.Or(cmd.String(flag), *setting))
	}
	if err := cleanToken(&config.SecretID); err != nil {
		return nil, err
	}
	if strings.HasPrefix(address, "https://") {
		if err := readPEMFiles(tls); err != nil {
			return nil, err
		}
	}
	if cmd.IsSet("tls-skip-verify") {
		tls.Insecure = cmd.Bool("tls-skip-verify")
	}
	inner, err := nomad.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the agent at %s: %w", address, err)
	}
	return &Client{Client: inner, address: address, namespace: config.Namespace, token: config.SecretID, confined: cmd.IsSet("namespace")}, nil
}

// Query returns the options of a read that ends with the context. Its Params are ready to be set.
func Query(ctx context.Context) *nomad.QueryOptions {
	return (&nomad.QueryOptions{Params: map[string]string{}}).WithContext(ctx)
}

// Write returns the options of a write that ends with the context.
func Write(ctx context.Context) *nomad.WriteOptions { return new(nomad.WriteOptions).WithContext(ctx) }

// InPath escapes a name that Nomad's client would put into a path as it is. It keeps slashes.
func InPath(name string) string { return (&url.URL{Path: name}).EscapedPath() }

// Reader is a read in the shape that Nomad's client gives them.
type Reader[T any] func(*nomad.QueryOptions) (T, *nomad.QueryMeta, error)

// At returns the read of a path, for the bodies that Nomad's client lacks or knows only part of.
func At[T any](c *Client, path string) Reader[T] {
	return func(q *nomad.QueryOptions) (body T, meta *nomad.QueryMeta, err error) {
		meta, err = c.Raw().Query(path, &body, q)
		return body, meta, err
	}
}

// Of returns the read of one thing by its ID.
func Of[T any](read func(string, *nomad.QueryOptions) (T, *nomad.QueryMeta, error), id string) Reader[T] {
	return func(q *nomad.QueryOptions) (T, *nomad.QueryMeta, error) { return read(id, q) }
}

// Get reads once.
func (read Reader[T]) Get(ctx context.Context) (T, error) {
	body, _, err := read(Query(ctx))
	return body, err
}

// Until reads now and after each change, by blocking queries, until done accepts what it is shown.
func (read Reader[T]) Until(ctx context.Context, done func(T) bool) (T, error) {
	q := Query(ctx)
	for {
		body, meta, err := read(q)
		if err != nil || done(body) {
			return body, err
		}
		q.WaitIndex = max(meta.LastIndex, 1) // zero would not block
	}
}

// Put writes a body to a path, and returns the answer.
func Put[Answer, Body any](ctx context.Context, c *Client, path string, body Body) (Answer, error) {
	var answer Answer
	_, err := c.Raw().Write(path, body, &answer, Write(ctx))
	return answer, err
}
