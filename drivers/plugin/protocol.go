// Package plugin runs a driver in a process of its own, which outlives the agent: [Serve] is that process,
// and a [Host] stands for it in the agent. They speak go-plugin's net/rpc over yamux.
//
// go-plugin's own launcher is not used. It picks the socket's path, which must be the same for the next
// agent and may be too long for an address, and it polls a process that it has reattached to.
package plugin

import (
	"context"
	"errors"
	"net/rpc"
	"syscall"

	goplugin "github.com/hashicorp/go-plugin"

	"caravan/drivers"
	"caravan/model"
)

// Verb is the first argument of a process that is to call Serve.
const Verb = "plugin"

// The contents of a plugin's folder.
const (
	socketFile = "plugin.sock"
	lockFile   = "plugin.lock"
	logFile    = "plugin.log"
	stateDir   = "state"
)

const (
	// listenerFD is where a plugin finds its socket. The host makes it, so it can dial without waiting.
	listenerFD = 3
	// dispensed is the one plugin that go-plugin knows of in each process.
	dispensed = "driver"
	// callbackStream is the broker's stream on which the agent takes calls. Dispensing uses the first.
	callbackStream = 2
)

// The types below are exported because net/rpc demands it.

// Hello opens a session. Agents and plugins of all versions must be able to exchange it.
type Hello struct {
	Version string // a plugin of another version retires
}

// Welcome answers Hello.
type Welcome struct {
	Retiring bool
	PID      int
	FIFOs    map[drivers.TaskID][]string
}

// CallID names a call within its session, so that it can be cancelled and called back.
type CallID uint64

// Request is one call of a driver's method.
type Request[Args any] struct {
	Call CallID
	Args Args
}

// Reply is the method's result.
type Reply[Value any] struct {
	Value   Value
	Failure *Failure
}

// None stands for no arguments or no result.
type None struct{}

// Started is the result of Start.
type Started struct {
	Run   drivers.Run
	FIFOs []string
}

// SignalArgs are the arguments of Signal.
type SignalArgs struct {
	ID     drivers.TaskID
	Signal syscall.Signal
}

// ExecArgs are the arguments of Exec. Its streams travel by callbacks.
type ExecArgs struct {
	ID         drivers.TaskID
	Argv       []string
	TTY, Stdin bool
}

// Output is a piece of what a command wrote.
type Output struct {
	Stderr bool
	Data   []byte
}

// Failure is an error in a form that keeps its meaning across the boundary.
type Failure struct {
	Message string
	Start   *drivers.StartError
	Fault   *model.Fault
	Is      string // the text of the sentinel that it wraps
}

func sentinels() []error {
	return []error{drivers.ErrUnknownTask, errors.ErrUnsupported, context.Canceled, context.DeadlineExceeded}
}

func failureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{Message: err.Error()}
	f.Start, _ = errors.AsType[*drivers.StartError](err)
	f.Fault, _ = errors.AsType[*model.Fault](err)
	for _, sentinel := range sentinels() {
		if errors.Is(err, sentinel) {
			f.Is = sentinel.Error()
		}
	}
	return f
}

func (f *Failure) err() error {
	if f == nil {
		return nil
	}
	var cause error
	for _, sentinel := range sentinels() {
		if f.Is == sentinel.Error() {
			cause = sentinel
		}
	}
	if f.Fault != nil {
		cause = f.Fault
	}
	if f.Start != nil {
		cause = f.Start
	}
	if cause != nil && cause.Error() == f.Message {
		return cause
	}
	return &remoteError{message: f.Message, cause: cause}
}

type remoteError struct {
	message string
	cause   error
}

func (e *remoteError) Error() string { return e.message }
func (e *remoteError) Unwrap() error { return e.cause }

// adapter hands go-plugin the two ends of a connection.
type adapter struct {
	serve func(*goplugin.MuxBroker) *service
}

func (a adapter) Server(broker *goplugin.MuxBroker) (any, error) { return a.serve(broker), nil }

func (adapter) Client(broker *goplugin.MuxBroker, client *rpc.Client) (any, error) {
	return &session{broker: broker, client: client}, nil
}
