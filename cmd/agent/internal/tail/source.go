package tail

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
	"caravan/drivers/logs"
)

// These sources ask the agent, which answers for any node. The calls of Nomad's client would dial the alloc's
// node first, and take the user's token there.

// LogFlags adds to a command's own flags those that [Streams], [PeriodOf] and [WindowOf] read.
func LogFlags(flags ...cli.Flag) []cli.Flag {
	return Flags(append(flags,
		verb.Bool("stdout", "print the standard output"),
		verb.Bool("stderr", "print the standard error"),
		verb.String("since", "print only lines from this time on, such as 2h, 1d, 03:00 or 2026-05-17"),
		verb.String("until", "print only lines from before this time"),
		verb.Bool("timestamps", "begin each line with its time"),
		verb.Verbose())...)
}

// Streams returns those that the user chose. If neither was, it returns both or only the standard output.
func Streams(c *verb.Call, bothByDefault bool) []logs.Stream {
	switch stdout, stderr := c.Bool("stdout"), c.Bool("stderr"); {
	case stdout == stderr && (stdout || bothByDefault):
		return []logs.Stream{logs.Stdout, logs.Stderr}
	case stderr:
		return []logs.Stream{logs.Stderr}
	default:
		return []logs.Stream{logs.Stdout}
	}
}

// Log is one stream of a task, within a period.
type Log struct {
	API         *client.Client
	Alloc, Task string
	Stream      logs.Stream
	Period      Period
	// NeedsTimes makes it an error if the alloc's node keeps no times. A period always needs them.
	NeedsTimes bool
}

// Copy copies a window of the log as it was written.
func (l Log) Copy(ctx context.Context, out io.Writer, window Window) error {
	if l.Period.IsSet() {
		return window.Copy(ctx, out, l.frames(func(time.Time) {}))
	}
	return window.Copy(ctx, out, func(ctx context.Context, w io.Writer, last int64, follow bool) error {
		return fetch(l.API, l.path(), l.query(ctx, last, follow, "plain"), w, io.Copy)
	})
}

// Lines calls emit for each line of a window of the log.
func (l Log) Lines(ctx context.Context, window Window, emit func(Line)) error {
	lines := &lineWriter{emit: emit}
	defer lines.flush()
	window.direct = true
	return window.Copy(ctx, lines, l.frames(func(arrived time.Time) { lines.now = arrived }))
}

// frames returns the log as a source that calls arrived before each write.
func (l Log) frames(arrived func(time.Time)) Source {
	relay := copyFrames(func(frame wire.LogFrame) error {
		if frame.Time.IsZero() && (l.NeedsTimes || l.Period.IsSet()) {
			return errors.New("the alloc's node keeps no times for its logs: upgrade it, or leave out -since, -until and -timestamps")
		}
		arrived(frame.Time)
		return nil
	})
	return func(ctx context.Context, w io.Writer, last int64, follow bool) error {
		return fetch(l.API, l.path(), l.query(ctx, last, follow, "times"), w, relay)
	}
}

func (l Log) path() string { return "/v1/client/fs/logs/" + l.Alloc }

// query asks for the log in a form, which is plain or times.
func (l Log) query(ctx context.Context, last int64, follow bool, form string) *nomad.QueryOptions {
	q := fromEnd(ctx, last)
	q.Params["task"], q.Params["type"] = l.Task, string(l.Stream)
	q.Params["follow"], q.Params[form] = strconv.FormatBool(follow), "true"
	for name, moment := range map[string]time.Time{"since": l.Period.Since, "until": l.Period.Until} {
		if !moment.IsZero() {
			q.Params[name] = moment.UTC().Format(time.RFC3339Nano)
		}
	}
	return q
}

// File returns a file of an alloc as a source, given its present size.
func File(api *client.Client, allocID, path string, size int64) Source {
	return func(ctx context.Context, w io.Writer, last int64, follow bool) error {
		q := client.Query(ctx)
		q.Params["path"] = path
		if last != Whole {
			q.Params["offset"] = strconv.FormatInt(max(size-last, 0), 10)
		}
		switch {
		case follow:
			return fetch(api, "/v1/client/fs/stream/"+allocID, q, w, copyFrames(func(wire.LogFrame) error { return nil }))
		case last == Whole:
			return fetch(api, "/v1/client/fs/cat/"+allocID, q, w, io.Copy)
		default:
			return fetch(api, "/v1/client/fs/readat/"+allocID, q, w, io.Copy)
		}
	}
}

func fromEnd(ctx context.Context, last int64) *nomad.QueryOptions {
	q := client.Query(ctx)
	if last != Whole {
		q.Params["origin"], q.Params["offset"] = nomad.OriginEnd, strconv.FormatInt(last, 10)
	}
	return q
}

// relay passes on what is in the body of an answer.
type relay func(w io.Writer, body io.Reader) (written int64, err error)

func fetch(api *client.Client, path string, q *nomad.QueryOptions, w io.Writer, relay relay) error {
	body, err := api.Raw().Response(path, q)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = relay(w, body)
	return err
}

// copyFrames returns a relay that writes the data of each frame, once accept has seen it.
func copyFrames(accept func(wire.LogFrame) error) relay {
	return func(w io.Writer, frames io.Reader) (written int64, err error) {
		for decoder := json.NewDecoder(frames); ; {
			var frame wire.LogFrame
			err := decoder.Decode(&frame)
			switch {
			case errors.Is(err, io.EOF):
				return written, nil
			case err != nil:
				return written, err
			case len(frame.Data) == 0: // a heartbeat
				continue
			}
			if err := accept(frame); err != nil {
				return written, err
			}
			n, err := w.Write(frame.Data)
			written += int64(n)
			if err != nil {
				return written, err
			}
		}
	}
}
