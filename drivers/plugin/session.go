package plugin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"sync"
	"sync/atomic"
	"time"

	goplugin "github.com/hashicorp/go-plugin"
)

// cancelPatience is how long a cancelled call waits for the driver to let go of it.
const cancelPatience = 2 * time.Second

// errLost means that the connection broke during a call, which may or may not have been carried out.
var errLost = errors.New("the connection to the driver's plugin was lost")

// session is one connection to one plugin.
type session struct {
	conn      *watchedConn
	broker    *goplugin.MuxBroker
	client    *rpc.Client
	callbacks callbacks
	welcome   Welcome
	lastCall  atomic.Uint64
}

// greet opens a session on a connection, which it then owns.
func greet(raw net.Conn, version string) (*session, error) {
	conn := &watchedConn{Conn: raw, closed: make(chan struct{})}
	s, err := dispense(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	s.conn, s.callbacks.calls = conn, map[CallID]*attachments{}
	err = s.client.Call("Plugin.Hello", Hello{Version: version}, &s.welcome)
	if err == nil && s.welcome.Retiring {
		err = errRetiring
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	go s.serveCallbacks()
	return s, nil
}

// serveCallbacks is the broker's AcceptAndServe, without its complaint on the agent's standard error about a session
// that ends as soon as it has begun.
func (s *session) serveCallbacks() {
	server := rpc.NewServer()
	if stream, err := s.broker.Accept(callbackStream); err == nil && server.RegisterName("Plugin", &s.callbacks) == nil {
		server.ServeConn(stream)
	}
}

// watchedConn tells when yamux gives up on a connection, which go-plugin does not pass on.
type watchedConn struct {
	net.Conn
	once   sync.Once
	closed chan struct{}
}

func (c *watchedConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// Write drops what comes after Close. yamux would print that failure on the agent's standard error, and it learns
// of the end from its reads anyway.
func (c *watchedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if errors.Is(err, net.ErrClosed) {
		return len(data), nil
	}
	return n, err
}

func dispense(conn net.Conn) (*session, error) {
	client, err := goplugin.NewRPCClient(conn, goplugin.PluginSet{dispensed: adapter{}})
	if err != nil {
		return nil, err
	}
	end, err := client.Dispense(dispensed)
	if err != nil {
		return nil, err
	}
	return end.(*session), nil
}

func (s *session) nextCall() CallID { return CallID(s.lastCall.Add(1)) }

// send makes one call. If ctx ends it cancels the call, and still waits for it: the caller's next step,
// such as a Destroy after a Start, must not overtake it.
func send[V, A any](ctx context.Context, s *session, method string, id CallID, args A) (V, error) {
	var reply Reply[V]
	var none V
	call := s.client.Go("Plugin."+method, Request[A]{id, args}, &reply, make(chan *rpc.Call, 1))
	select {
	case <-call.Done:
	case <-ctx.Done():
		if !s.cancel(id, call) || call.Error != nil || reply.Failure != nil {
			return none, ctx.Err()
		}
	}
	if call.Error != nil {
		s.conn.Close()
		return none, fmt.Errorf("%w: %w", errLost, call.Error)
	}
	return reply.Value, reply.Failure.err()
}

// cancel reports whether the call ended in time. It asks again while the plugin has not yet begun the call.
func (s *session) cancel(id CallID, call *rpc.Call) bool {
	timeout := time.After(cancelPatience)
	answers := make(chan *rpc.Call, 1)
	var found bool
	for s.client.Go("Plugin.Cancel", id, &found, answers); ; {
		select {
		case <-call.Done:
			return true
		case <-timeout:
			return false
		case answer := <-answers:
			if answer.Error == nil && !found {
				s.client.Go("Plugin.Cancel", id, &found, answers)
			}
		}
	}
}

func (s *session) alive() bool {
	if s == nil {
		return false
	}
	select {
	case <-s.conn.closed:
		return false
	default:
		return true
	}
}
