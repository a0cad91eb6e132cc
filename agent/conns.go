package agent

import (
	"context"
	"net"
	"sync"

	"caravan/cluster"
	"caravan/model"
)

// The agent's services to its peers. The steward has those before them.
const (
	apiService     cluster.Service                                = cluster.FirstService + 16
	variableMethod cluster.Method[VariableChange, VariableResult] = cluster.FirstService + 18
)

func (a *Agent) serveOwnServices() {
	a.cluster.Handle(apiService, a.peerConns.deliver)
	variableMethod.Serve(a.cluster, a.steward.ChangeVariable)
	a.serveVolumes()
}

// DialPeer returns a connection that another node accepts from its PeerListener.
func (a *Agent) DialPeer(ctx context.Context, node model.NodeID) (net.Conn, error) {
	return a.cluster.Open(ctx, node, apiService)
}

// PeerListener yields the connections that other nodes make with DialPeer. They hold the cluster key.
func (a *Agent) PeerListener() net.Listener { return a.peerConns }

// TaskListener yields the connections that tasks make to their secrets/api.sock.
func (a *Agent) TaskListener() net.Listener { return a.taskConns }

// connQueue is a listener for connections that were accepted elsewhere.
type connQueue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newConnQueue() *connQueue {
	return &connQueue{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) deliver(ctx context.Context, conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		conn.Close()
	case <-ctx.Done():
		conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: "agent"} }
