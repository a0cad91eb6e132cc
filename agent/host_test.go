package agent

import (
	"context"
	"net"
	"syscall"
	"testing"

	"caravan/internal/bubble"
)

// starved is a listener that runs out of descriptors once.
type starved struct {
	*connQueue
	failed bool
}

func (l *starved) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, syscall.EMFILE
	}
	return l.connQueue.Accept()
}

func TestATasksSocketOutlastsAFailedAccept(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		a, socket := &Agent{taskConns: newConnQueue()}, &starved{connQueue: newConnQueue()}
		go runnerHost{a}.ServeTaskAPI(ctx, socket)

		sent, _ := net.Pipe()
		socket.deliver(ctx, sent)
		if got, err := a.TaskListener().Accept(); got != sent {
			t.Errorf("got %v, %v", got, err)
		}
	})
}
