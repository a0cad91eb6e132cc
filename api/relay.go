package api

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/model"
)

// relay has a call answered by the one node that can answer it.
type relay struct {
	*backend

	log *slog.Logger
}

// allocHandler answers a call on the node that holds its alloc.
type allocHandler func(*call.Call, *model.Alloc) error

// onAllocNode has a call answered by the node of the alloc that it names.
func (r relay) onAllocNode(handle allocHandler) handler {
	return func(c *call.Call) error {
		a, err := r.findAlloc(c)
		switch {
		case err != nil:
			return err
		case a.Node != r.agent.ID():
			return r.forward(c, a.Node)
		default:
			return handle(c, a)
		}
	}
}

// onNode has a call answered by the node that its node_id names, or by this one.
func (r relay) onNode(handle handler) handler {
	return func(c *call.Call) error {
		if id := r.targetNode(c); id != r.agent.ID() {
			return r.forward(c, id)
		}
		return handle(c)
	}
}

// forward passes a call to another node, and its answer back. Streams and websockets pass too.
func (r relay) forward(c *call.Call, id model.NodeID) error {
	// The server closes a request's body when the answer begins. If the proxy had yet to see its end by then, it
	// would break the answer off.
	body, err := c.Body(call.MaxBody)
	if err != nil {
		return err
	}
	c.Request.Body = io.NopCloser(bytes.NewReader(body))
	return r.forwardAsItComes(c, id)
}

// forwardAsItComes is forward for a body of any size, which the other node reads before it answers.
func (r relay) forwardAsItComes(c *call.Call, id model.NodeID) (err error) {
	node := r.node(id)
	switch {
	case node == nil:
		return model.NotFound.Errorf("node %s not found", id)
	case node.Liveness == model.Unreachable:
		return model.Unavailable.Errorf("node %s cannot be reached, and only it can answer this; see `agent status`", node.Name)
	case c.Caller.Relayed:
		return model.Unavailable.Errorf("a request for node %s was passed to another node; try again", node.Name)
	}
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "http", "peer", ""
			// These have been checked here, and mean nothing there.
			for _, name := range []string{"X-Nomad-Token", "Authorization", "Cookie", access.ProofHeader, "Origin"} {
				p.Out.Header.Del(name)
			}
			p.Out.Header.Set(access.RelayHeader, c.Caller.Relay())
		},
		// A stream on the peer connection costs no handshake, so none is kept for later.
		Transport: &http.Transport{
			DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return r.agent.DialPeer(ctx, id) },
			DisableKeepAlives:  true,
			DisableCompression: true,
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) {
			// A request that has ended here is no fault of the other node's.
			err = cmp.Or(context.Cause(c.Context()), model.Unavailable.Errorf("node %s did not answer: %v", node.Name, cause))
		},
		ErrorLog: slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
	}
	clear(c.Writer.Header()) // the other node's answer brings its own
	proxy.ServeHTTP(c.Writer, c.Request)
	return err
}
