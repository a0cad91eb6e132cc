package docker

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"caravan/drivers/logs"
)

// longestMessage is the size at which the engine cuts a long line into several messages.
const longestMessage = 16 << 10

// apiOutput asks the engine for a container's log. That works with any logging driver that `docker logs` can read, but
// costs the engine three times as much as writing the log, so a container that prints at full speed outruns it.
type apiOutput struct {
	engine         *engine
	log            *slog.Logger
	container      string
	tty            bool
	off            bool // there is nothing to copy, or no way to
	stdout, stderr *sink
}

func newAPIOutput(e *engine, t *task, log *slog.Logger) *apiOutput {
	r := t.record()
	return &apiOutput{
		engine: e, log: log, container: r.Container, tty: r.TTY, off: r.Logs.Disabled,
		stdout: newSink(t.dir, r, logs.Stdout), stderr: newSink(t.dir, r, logs.Stderr),
	}
}

func (o *apiOutput) follow(ctx context.Context) {
	since := o.stdout.rewind()
	if other := o.stderr.rewind(); other.Before(since) {
		since = other
	}
	// Whatever a failure leaves uncopied is fetched by the next follow, or by drain.
	_ = o.copy(ctx, since, container.LogsOptions{ShowStdout: true, ShowStderr: true, Follow: true})
	if o.off {
		<-ctx.Done()
	}
}

func (o *apiOutput) drain(ctx context.Context) error {
	err := errors.Join(
		o.copy(ctx, o.stdout.rewind(), container.LogsOptions{ShowStdout: true}),
		o.copy(ctx, o.stderr.rewind(), container.LogsOptions{ShowStderr: true}),
	)
	if ctx.Err() != nil || client.IsErrConnectionFailed(err) {
		return errors.Join(ctx.Err(), err)
	}
	if err != nil {
		o.log.Warn("the end of a container's output may be missing", "container", o.container, "error", err)
	}
	return nil
}

func (o *apiOutput) copy(ctx context.Context, since time.Time, options container.LogsOptions) error {
	if o.off {
		return nil
	}
	options.Timestamps = true
	if !since.IsZero() {
		options.Since = since.Format(time.RFC3339Nano)
	}
	stream, err := o.engine.ContainerLogs(ctx, o.container, options)
	if cerrdefs.IsNotImplemented(err) { // a logging driver that cannot be read back
		o.off = true
		return nil
	} else if err != nil {
		return err
	}
	defer stream.Close()
	if o.tty {
		return copyTerminal(o.stdout, stream)
	}
	_, err = stdcopy.StdCopy(o.stdout, o.stderr, stream) // one Write for each message
	return err
}

func (o *apiOutput) close() {
	o.stdout.close()
	o.stderr.close()
}

// copyTerminal makes one Write for each message in a terminal's output, which the engine does not frame.
func copyTerminal(to io.Writer, stream io.Reader) error {
	messages := bufio.NewScanner(stream)
	messages.Split(scanMessage)
	for messages.Scan() {
		if _, err := to.Write(messages.Bytes()); err != nil {
			return err
		}
	}
	return messages.Err()
}

// scanMessage ends a message with its line or, in a long line, where the next part repeats its time.
func scanMessage(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexByte(data, '\n') + 1
	line, whole := data, atEOF
	if end > 0 {
		line, whole = data[:end], true
	}
	if stamp := bytes.IndexByte(line, ' ') + 1; len(line) > stamp+longestMessage {
		if next := bytes.Index(line[stamp+longestMessage:], line[:stamp]); next >= 0 {
			line, whole = line[:stamp+longestMessage+next], true
		}
	}
	if !whole || len(line) == 0 {
		return 0, nil, nil
	}
	return len(line), line, nil
}

// splitMessage parts a message's time from its text.
func splitMessage(message []byte) (time.Time, []byte, error) {
	stamp, text, _ := bytes.Cut(message, []byte{' '})
	var at time.Time
	if err := at.UnmarshalText(stamp); err != nil {
		return at, nil, fmt.Errorf("a log message has no time: %w", err)
	}
	return at, text, nil
}
