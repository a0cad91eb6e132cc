// Package terminal joins a command to a client over a websocket, in the protocol of Nomad's alloc exec.
package terminal

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	nomad "github.com/hashicorp/nomad/api"

	"caravan/drivers"
)

const (
	// MaxFrame is the size in bytes of the largest message that a client may send.
	MaxFrame = 1 << 20
	// maxReason is how much text fits in a websocket's closing message.
	maxReason = 123
	// closeWait is how long a client gets to answer that message.
	closeWait = 2 * time.Second
	// heartbeat is how often a session makes sure that its client is there.
	heartbeat = 10 * time.Second
)

// Runner runs a command until it ends or ctx does, and returns its exit code.
type Runner func(ctx context.Context, command drivers.Command) (int, error)

// Serve upgrades a request to a websocket, and runs the command with its streams on it. The command is ended if
// the client goes away. A request from another site's page is refused.
func Serve(w http.ResponseWriter, r *http.Request, command drivers.Command, run Runner) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered.
	}
	defer conn.Close()
	conn.SetReadLimit(MaxFrame)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()

	stdin, typed := io.Pipe()
	sizes := make(chan drivers.TerminalSize, 1)
	s := &session{conn: conn}
	var receiver sync.WaitGroup
	receiver.Go(func() {
		defer cancel()
		defer typed.Close()
		s.receive(typed, sizes)
	})
	go func() {
		defer cancel()
		s.beat(ctx)
	}()
	command.Stdin, command.Resize = stdin, sizes
	command.Stdout, command.Stderr = output{s, false}, output{s, true}
	code, err := run(ctx, command)
	stdin.Close()
	s.finish(code, err)

	// Closing a socket with input unread resets it, which could cost the client the end of the output.
	conn.SetReadDeadline(time.Now().Add(closeWait)) //nolint:errcheck // A broken socket ends the read too.
	receiver.Wait()
}

type session struct {
	mu   sync.Mutex // a websocket takes one writer at a time
	conn *websocket.Conn
}

func (s *session) receive(stdin *io.PipeWriter, sizes chan drivers.TerminalSize) {
	for {
		var frame nomad.ExecStreamingInput
		if s.conn.ReadJSON(&frame) != nil {
			return
		}
		if in := frame.Stdin; in != nil && len(in.Data) > 0 {
			stdin.Write(in.Data) //nolint:errcheck // A command need not read its input.
		}
		if in := frame.Stdin; in != nil && in.Close {
			stdin.Close()
		}
		if size := frame.TTYSize; size != nil {
			select {
			case <-sizes: // only the latest matters
			default:
			}
			sizes <- drivers.TerminalSize{Width: uint16(size.Width), Height: uint16(size.Height)}
		}
	}
}

// beat returns when the client has gone. While input waits for a command that does not read it, nothing more is
// received, so only a write can tell. A pong needs no answer.
func (s *session) beat(ctx context.Context) {
	for ticks := time.Tick(heartbeat); ; {
		select {
		case <-ticks:
			if s.conn.WriteControl(websocket.PongMessage, nil, time.Time{}) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) send(frame nomad.ExecStreamingOutput) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn.WriteJSON(frame)
}

// finish tells the client how the command ended. Nomad's client shows the reason of a closing as an error.
func (s *session) finish(code int, failure error) {
	closing := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	if failure == nil {
		failure = s.send(nomad.ExecStreamingOutput{Exited: true, Result: &nomad.ExecStreamingExitResult{ExitCode: code}})
	}
	if failure != nil {
		reason := failure.Error()
		reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
		closing = websocket.FormatCloseMessage(websocket.CloseInternalServerErr, reason)
	}
	s.conn.WriteControl(websocket.CloseMessage, closing, time.Now().Add(closeWait)) //nolint:errcheck // The client may be gone.
}

type output struct {
	session  *session
	isStderr bool
}

func (o output) Write(data []byte) (int, error) {
	frame := nomad.ExecStreamingOutput{Stdout: &nomad.ExecStreamingIOOperation{Data: data}}
	if o.isStderr {
		frame.Stdout, frame.Stderr = nil, frame.Stdout
	}
	if err := o.session.send(frame); err != nil {
		return 0, err
	}
	return len(data), nil
}
