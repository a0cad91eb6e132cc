package transfer

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// Conn joins a Sender to its Receiver. Any net.Conn will do.
//
// A round reads nothing past its own end, so the caller may use the connection between rounds. A round that is
// cancelled, or whose connection breaks, leaves the deadline in the past.
type Conn interface {
	io.ReadWriter
	SetDeadline(time.Time) error
}

// Each side sends its part of a round as frames: one byte for the kind, four for the length, and the payload. Any
// number of data frames is followed by exactly one frame of another kind.
const (
	frameData    = 'd' // a piece of the stream of messages
	frameEnd     = 'e' // this side has done its part
	frameFailure = 'f' // this side gives up, and the payload says why

	frameHeader  = 5
	maxFrame     = 256 << 10
	framesQueued = 4
)

// failureGrace is how long a side that has failed waits for the other to take note.
const failureGrace = 5 * time.Second

// PeerError is a failure that the other side of the transfer reported.
type PeerError struct{ Message string }

func (e *PeerError) Error() string { return "on the other node: " + e.Message }

// wire carries one round. One goroutine may write to it while another reads.
type wire struct {
	out     *bufio.Writer
	encoder *gob.Encoder
	in      *frameReader
	decoder *gob.Decoder
	fail    func(error) // ends the round, for all of its goroutines
}

// exchange runs one side's part of a round, and succeeds if both sides did. It gathers up to bufferSize bytes in a
// frame. It reads all the while, so that a receiver with a full disk is heard by a sender that is only writing.
func exchange(ctx context.Context, conn Conn, bufferSize int, part func(context.Context, *wire) error) error {
	interrupt := func() { _ = conn.SetDeadline(time.Unix(1, 0)) } // It fails only if conn is closed, which will do.
	defer context.AfterFunc(ctx, interrupt)()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	in := newFrameReader(ctx)
	go func() {
		defer close(in.full)
		err := in.pump(conn)
		if err == nil {
			return
		}
		fail(err)
		if _, reported := errors.AsType[*PeerError](err); !reported {
			interrupt()
		}
	}()
	stopped := make(chan struct{})
	defer close(stopped)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(failureGrace):
			interrupt()
		case <-stopped:
		}
	})()

	frames := &frameWriter{conn: conn}
	out := bufio.NewWriterSize(frames, bufferSize)
	err := part(ctx, &wire{out, gob.NewEncoder(out), in, gob.NewDecoder(in), fail})
	if err == nil {
		err = out.Flush()
	}
	kind, reason := byte(frameEnd), ""
	if err != nil {
		fail(err)
		kind, reason = frameFailure, err.Error()
	}
	if err := frames.write(kind, []byte(reason[:min(len(reason), maxFrame)])); err != nil {
		fail(err)
		interrupt()
	}
	for frame := range in.full {
		in.free <- frame
	}
	return context.Cause(ctx)
}

func (w *wire) send(message any) error { return w.encoder.Encode(message) }

// receive reads the next message. T must be the type that was sent.
func receive[T any](w *wire) (T, error) {
	var message T
	err := w.decoder.Decode(&message)
	return message, err
}

type frameWriter struct {
	conn   io.Writer
	frame  []byte
	broken error // Part of a frame may have gone out, so no other can follow.
}

func (w *frameWriter) Write(p []byte) (int, error) {
	for payload := range slices.Chunk(p, maxFrame) {
		if err := w.write(frameData, payload); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (w *frameWriter) write(kind byte, payload []byte) error {
	if w.broken != nil {
		return w.broken
	}
	w.frame = binary.BigEndian.AppendUint32(append(w.frame[:0], kind), uint32(len(payload)))
	w.frame = append(w.frame, payload...)
	if _, err := w.conn.Write(w.frame); err != nil {
		w.broken = connectionLost(err)
	}
	return w.broken
}

// frameReader is the payload of the data frames that arrive, as one stream.
type frameReader struct {
	ctx        context.Context
	full, free chan []byte
	frame      []byte // being read
	unread     []byte // the end of frame
}

func newFrameReader(ctx context.Context) *frameReader {
	r := &frameReader{ctx: ctx, full: make(chan []byte, framesQueued), free: make(chan []byte, framesQueued)}
	for range framesQueued - 1 { // The last buffer is r.frame.
		r.free <- nil
	}
	return r
}

// pump queues frames until the other side's last.
func (r *frameReader) pump(conn io.Reader) error {
	var header [frameHeader]byte
	for {
		if _, err := io.ReadFull(conn, header[:]); err != nil {
			return connectionLost(err)
		}
		kind, length := header[0], binary.BigEndian.Uint32(header[1:])
		if length > maxFrame || kind != frameData && kind != frameEnd && kind != frameFailure {
			return fmt.Errorf("the other node sent %q, which is not part of a transfer", header)
		}
		var payload []byte
		if kind == frameData {
			select {
			case payload = <-r.free:
			case <-r.ctx.Done():
			}
		}
		payload = slices.Grow(payload[:0], int(length))[:length]
		if _, err := io.ReadFull(conn, payload); err != nil {
			return connectionLost(err)
		}
		switch {
		case kind == frameEnd:
			return nil
		case kind == frameFailure:
			return &PeerError{string(payload)}
		case r.ctx.Err() == nil: // After a failure, data is read only to get to the last frame.
			r.full <- payload
		}
	}
}

func (r *frameReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		select {
		case next, ok := <-r.full:
			if !ok {
				return 0, errors.New("the other node ended the round too early")
			}
			r.free <- r.frame
			r.frame, r.unread = next, next
		case <-r.ctx.Done():
			return 0, context.Cause(r.ctx)
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// ReadByte keeps gob from adding a buffer of its own, which would swallow the contents that follow a message.
func (r *frameReader) ReadByte() (byte, error) {
	var b [1]byte
	_, err := r.Read(b[:])
	return b[0], err
}

func connectionLost(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("the connection was lost: %w", err)
}
