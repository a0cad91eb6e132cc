package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
)

// answered is an error that the agent has sent.
type answered interface {
	error
	StatusCode() int
	Body() string
}

// IsNotFound reports whether the agent answered that it has no such thing.
func IsNotFound(err error) bool {
	answer, ok := errors.AsType[answered](err)
	return ok && answer.StatusCode() == http.StatusNotFound
}

// Explain rewords an error of the transport or of the API, so that it says what is wrong and what to run.
// Other errors pass unchanged.
func (c *Client) Explain(err error) error {
	if answer, ok := errors.AsType[answered](err); ok {
		return errors.New(strings.Replace(err.Error(), answer.Error(), c.explainAnswer(answer), 1))
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the agent at %s: %s", c.address, c.explainTransport(request.Err))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the agent at %s broke off its answer: %w", c.address, err)
	}
	return err
}

func (c *Client) explainAnswer(answer answered) string {
	said := cmp.Or(strings.TrimSpace(answer.Body()), http.StatusText(answer.StatusCode()))
	switch {
	case strings.Contains(said, "HTTP request to an HTTPS server"):
		return "the agent at " + c.address + " speaks TLS\n  Begin the address with https://"
	case answer.StatusCode() != http.StatusForbidden && answer.StatusCode() != http.StatusUnauthorized:
		return said
	case c.token != "" && (strings.Contains(said, "not known") || strings.Contains(said, "expired")):
		return said + "\n  On a node, see the tokens with `agent token list` and make one with `agent token create`."
	case c.token != "" || c.onSocket(): // the agent has said just what is wrong
		return said
	default:
		return said + "\n  The API needs a token over TCP. Set NOMAD_TOKEN to one that `agent token create` prints on a node," +
			"\n  or to the contents of admin.token in the node's data folder."
	}
}

func (c *Client) onSocket() bool { return strings.HasPrefix(c.address, "unix://") }

func (c *Client) explainTransport(err error) string {
	const (
		start = "\n  Start the installed one:  sudo systemctl start caravan" +
			"\n  Install one:              sudo agent install" +
			"\n  Try a throw-away one:     agent dev" +
			"\n  Or name another with -address or NOMAD_ADDR."
		inspect = "\n  See why:  systemctl status caravan"
	)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unnamed := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "there is no such socket, so no agent runs here" + start
	case errors.Is(err, fs.ErrPermission) && c.onSocket():
		return "this user may not open the socket" +
			"\n  Use sudo, or join its group and log in again:  sudo usermod -aG caravan $USER"
	case errors.Is(err, syscall.ECONNREFUSED) && c.onSocket():
		return "its socket is there, but the agent is not running" + inspect + "\n  Start it: sudo systemctl start caravan"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens there" +
			"\n  Unless its config says otherwise, an agent serves the API only on its own machine's loopback." +
			"\n  On that machine, run:  agent status"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "it does not speak TLS\n  Begin the address with http://"
	case untrusted:
		return err.Error() + "\n  Set NOMAD_CACERT to the certificate that `agent token create` prints on a node."
	case unnamed:
		return err.Error() + "\n  Check the name in -address or NOMAD_ADDR."
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return "it closed the connection, and may have stopped" + inspect
	default:
		return err.Error()
	}
}
