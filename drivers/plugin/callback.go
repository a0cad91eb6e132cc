package plugin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/rpc"
	"sync"

	"caravan/drivers"
)

// A call's functions and streams stay in the agent, and the plugin calls back to use them. Each callback
// is answered before the driver goes on, so all of them come before the call's own reply.

// maxRead bounds one read of a command's input.
const maxRead = 32 << 10

var errCallOver = errors.New("the call is over")

// attachments are the parts of a call that cannot be sent.
type attachments struct {
	progress func(string)
	command  drivers.Command
	over     chan struct{}

	// using is held to read while the caller's function or writers are in use.
	using sync.RWMutex
}

// callbacks is the agent's end.
type callbacks struct {
	mu    sync.Mutex
	calls map[CallID]*attachments
}

// attach lets the plugin use a call's attachments until detach, after which none is written to.
func (c *callbacks) attach(call CallID, progress func(string), command drivers.Command) (detach func()) {
	held := &attachments{progress: progress, command: command, over: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[call] = held
	return func() {
		c.mu.Lock()
		delete(c.calls, call)
		c.mu.Unlock()
		close(held.over)
		held.using.Lock() // for good
	}
}

func (c *callbacks) find(call CallID) *attachments {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[call]
}

func (c *callbacks) use(call CallID, f func(*attachments) error) error {
	a := c.find(call)
	if a == nil || !a.using.TryRLock() {
		return errCallOver
	}
	defer a.using.RUnlock()
	return f(a)
}

func (c *callbacks) Progress(r Request[string], _ *None) error {
	return c.use(r.Call, func(a *attachments) error {
		if a.progress != nil {
			a.progress(r.Args)
		}
		return nil
	})
}

func (c *callbacks) Write(r Request[Output], _ *None) error {
	return c.use(r.Call, func(a *attachments) error {
		to := a.command.Stdout
		if r.Args.Stderr {
			to = a.command.Stderr
		}
		_, err := cmp.Or(to, io.Discard).Write(r.Args.Data)
		return err
	})
}

// Read returns no data only at the end of the input.
func (c *callbacks) Read(r Request[int], data *[]byte) error {
	a := c.find(r.Call)
	if a == nil {
		return errCallOver
	}
	buf := make([]byte, min(r.Args, maxRead))
	n, err := io.ReadAtLeast(a.command.Stdin, buf, 1)
	*data = buf[:n]
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Resize waits for the terminal's next size.
func (c *callbacks) Resize(call CallID, size *drivers.TerminalSize) error {
	if a := c.find(call); a != nil {
		select {
		case next, ok := <-a.command.Resize:
			if ok {
				*size = next
				return nil
			}
		case <-a.over:
		}
	}
	return errCallOver
}

// caller is the plugin's end, for one call.
type caller struct {
	agent func() (*rpc.Client, error)
	call  CallID
}

func (s *service) caller(call CallID) caller { return caller{s.agent, call} }

func (c caller) back(method string, args, reply any) error {
	agent, err := c.agent()
	if err != nil {
		return err
	}
	return agent.Call("Plugin."+method, args, reply)
}

func (c caller) progress(message string) {
	_ = c.back("Progress", Request[string]{c.call, message}, &None{}) // a start needs no audience
}

func (c caller) command(ctx context.Context, args ExecArgs) drivers.Command {
	command := drivers.Command{Argv: args.Argv, TTY: args.TTY, Stdout: output{c, false}, Stderr: output{c, true}}
	if args.Stdin {
		command.Stdin = c
	}
	if args.TTY {
		sizes := make(chan drivers.TerminalSize)
		go c.relaySizes(ctx, sizes)
		command.Resize = sizes
	}
	return command
}

func (c caller) relaySizes(ctx context.Context, sizes chan<- drivers.TerminalSize) {
	for {
		var size drivers.TerminalSize
		if c.back("Resize", c.call, &size) != nil {
			return
		}
		select {
		case sizes <- size:
		case <-ctx.Done():
			return
		}
	}
}

func (c caller) Read(p []byte) (int, error) {
	var data []byte
	if err := c.back("Read", Request[int]{c.call, len(p)}, &data); err != nil {
		return 0, err
	}
	if len(data) == 0 {
		return 0, io.EOF
	}
	return copy(p, data), nil
}

type output struct {
	caller caller
	stderr bool
}

func (o output) Write(p []byte) (int, error) {
	if err := o.caller.back("Write", Request[Output]{o.caller.call, Output{o.stderr, p}}, &None{}); err != nil {
		return 0, err
	}
	return len(p), nil
}
