// Package check probes services, and turns the probes into a status.
package check

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"caravan/model"
)

// maxOutput bounds what is kept of a reply, since every node holds a copy.
const maxOutput = 1024

// maxHeader bounds what is read of a reply's headers.
const maxHeader = 64 << 10

// Target is where a check is aimed.
type Target struct {
	// Address is a host and port, for all checks but scripts.
	Address string
	// Consul is set for a service that names that provider, whose HTTP checks take 429 as a warning.
	Consul bool
	// Exec runs a script inside its task.
	Exec func(ctx context.Context, argv []string, output io.Writer) (model.Exit, error)
}

// Outcome is the result of one probe.
type Outcome struct {
	Status     model.CheckStatus
	Output     string
	StatusCode int // of an HTTP reply
}

// Prober is the type of Probe.
type Prober func(ctx context.Context, spec model.Check, target Target) Outcome

// Probe tries a check once, within its timeout.
func Probe(ctx context.Context, spec model.Check, target Target) Outcome {
	deadline := time.Now().Add(spec.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	var outcome Outcome
	var err error
	switch spec.Type {
	case model.TCPCheck:
		outcome, err = probeTCP(ctx, target)
	case model.HTTPCheck:
		outcome, err = probeHTTP(ctx, spec, target)
	case model.GRPCCheck:
		outcome, err = probeGRPC(ctx, spec, target)
	case model.ScriptCheck:
		outcome, err = probeScript(ctx, spec, target)
	default:
		err = fmt.Errorf("there is no check of type %q", spec.Type)
	}
	if err != nil && !time.Now().Before(deadline) { // a dial may see the deadline before the context does
		err = fmt.Errorf("no answer within %v", spec.Timeout)
	}
	if err != nil {
		outcome = Outcome{Status: model.CheckFailing, Output: err.Error()}
	}
	outcome.Output = strings.ToValidUTF8(outcome.Output[:min(len(outcome.Output), maxOutput)], "?")
	return outcome
}

func probeTCP(ctx context.Context, target Target) (Outcome, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target.Address)
	if err != nil {
		return Outcome{}, err
	}
	conn.Close()
	return Outcome{Status: model.CheckPassing, Output: "connected to " + target.Address}, nil
}

func probeHTTP(ctx context.Context, spec model.Check, target Target) (Outcome, error) {
	request, err := newRequest(ctx, spec, target)
	if err != nil {
		return Outcome{}, err
	}
	for name, values := range spec.Header {
		for _, value := range values {
			request.Header.Add(name, value)
		}
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	client := http.Client{Transport: newTransport(ctx, spec), CheckRedirect: stayOnTarget}
	reply, err := client.Do(request)
	if err != nil {
		return Outcome{}, err
	}
	defer reply.Body.Close()

	outcome := Outcome{Status: model.CheckPassing, Output: reply.Status, StatusCode: reply.StatusCode}
	if reply.StatusCode < http.StatusBadRequest {
		return outcome, nil
	}
	outcome.Status = model.CheckFailing
	if target.Consul && reply.StatusCode == http.StatusTooManyRequests {
		outcome.Status = model.CheckWarning
	}
	// The status has decided, so a body that breaks off is shown as far as it came.
	if body, _ := io.ReadAll(io.LimitReader(reply.Body, maxOutput)); len(body) > 0 {
		outcome.Output += ": " + strings.TrimSpace(string(body))
	}
	return outcome, nil
}

// stayOnTarget follows redirects only within the service, so that it cannot send the agent anywhere else.
func stayOnTarget(next *http.Request, earlier []*http.Request) error {
	switch {
	case next.URL.Host != earlier[0].URL.Host:
		return http.ErrUseLastResponse
	case len(earlier) >= 10:
		return errors.New("too many redirects")
	default:
		return nil
	}
}

func newRequest(ctx context.Context, spec model.Check, target Target) (*http.Request, error) {
	scheme := "http://"
	if spec.TLS {
		scheme = "https://"
	}
	url := scheme + target.Address + "/" + strings.TrimPrefix(spec.Path, "/")
	return http.NewRequestWithContext(ctx, spec.Method, url, strings.NewReader(spec.Body))
}

// newTransport returns a transport for one probe: a kept connection would hide a listener that has gone.
func newTransport(ctx context.Context, spec model.Check) *http.Transport {
	return &http.Transport{
		// A transport would go on with a dial or handshake after its request has ended, for as long as the task hangs.
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: maxHeader,
		TLSClientConfig:        tlsConfig(spec),
	}
}

func tlsConfig(spec model.Check) *tls.Config {
	return &tls.Config{ServerName: spec.TLSServerName, InsecureSkipVerify: spec.TLSSkipVerify}
}

func probeScript(ctx context.Context, spec model.Check, target Target) (Outcome, error) {
	var output head
	exit, err := target.Exec(ctx, append([]string{spec.Command}, spec.Args...), &output)
	err = errors.Join(err, ctx.Err())
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Status: model.CheckFailing, Output: output.String()}
	switch exit {
	case model.Exit{}:
		outcome.Status = model.CheckPassing
	case model.Exit{Code: 1}:
		outcome.Status = model.CheckWarning
	}
	return outcome, nil
}

// head keeps the start of a script's output and drops the rest. Both of its streams may write to it at once.
type head struct {
	mu   sync.Mutex
	kept []byte
}

// Write never fails.
func (h *head) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept = append(h.kept, p[:min(len(p), maxOutput-len(h.kept))]...)
	return len(p), nil
}

// String returns what was kept, without the white space around it.
func (h *head) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.TrimSpace(string(h.kept))
}
