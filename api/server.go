// Package api serves a node's HTTP API: Nomad's paths and JSON, and Caravan's own endpoints from package wire.
//
// Every request takes one way: the authenticator says who makes it, the table in routes.go gives the verb and the namespace
// that the caller must be allowed, and a handler answers from the store, hands a write to the agent, or passes the
// request to the node that it is about.
//
// To add an endpoint, write its handler, add its line to the table, and give it a row in docs/api.md.
package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"caravan/agent"
	"caravan/api/internal/access"
	"caravan/api/internal/events"
	"caravan/internal/listen"
	"caravan/internal/servicedns"
)

// The bounds on what a client may take before its request is whole. Package listen bounds the answer.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	requestTimeout = 2 * time.Minute
	idleTimeout    = 2 * time.Minute
	// shutdownGrace is how long answers that are under way get when the agent stops.
	shutdownGrace = time.Second
)

// Server is one node's API: its listeners, and the router behind them.
type Server struct {
	// Now is the clock by which tokens, links and sessions expire. It is the agent's, unless it is changed before Listen.
	Now func() time.Time

	backend *backend
	log     *slog.Logger

	// Listen sets these.
	router *router
	socket net.Listener
	tcp    *tcpListener
	dns    *servicedns.Server
	consul net.Listener // nil unless the config names a port for it
}

// New returns the API of an agent. Call Listen, then Run.
func New(a *agent.Agent, log *slog.Logger) *Server {
	return &Server{Now: a.Now, backend: &backend{agent: a, store: a.Store(), events: events.NewBroker(a.Store(), a.Now)}, log: log}
}

// Run serves until the context ends, and then closes every listener and returns nil.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	serve := func(via access.Listener, listener net.Listener) {
		group.Go(func() error { return s.serve(ctx, via, listener) })
	}
	serve(access.Socket, listen.Guard(s.socket))
	serve(access.Network, s.tcp)
	serve(access.Peer, listen.Guard(s.backend.agent.PeerListener()))
	serve(access.TaskSocket, listen.Guard(s.backend.agent.TaskListener()))
	if s.consul != nil {
		serve(access.Consul, listen.Guard(s.consul))
	}
	group.Go(func() error { return s.dns.Run(ctx) })
	group.Go(func() error { return s.backend.announceLosses(ctx) })
	group.Go(func() error { return s.backend.events.Run(ctx) })
	return group.Wait()
}

func (s *Server) serve(ctx context.Context, via access.Listener, listener net.Listener) error {
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.router.handle(via, w, r) }),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		// What it reports are clients' mistakes, with which any stranger could fill the log.
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		// The agent closes its own listeners when it stops, which may be a moment before this context ends.
		if !errors.Is(err, net.ErrClosed) {
			return fmt.Errorf("serve the API on %s: %w", listener.Addr(), err)
		}
	case <-ctx.Done():
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		server.Shutdown(last) //nolint:errcheck // Close ends what is left.
		<-failed
	}
	return nil
}
