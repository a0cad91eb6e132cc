package tail

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
	"caravan/drivers/logs"
)

// These sources ask the agent, which answers for any node. The calls of Nomad's client would dial the alloc's
// node first, and take the user's token there.

// LogFlags adds to a command's own flags those that [Streams] and [WindowOf] read.
func LogFlags(flags ...cli.Flag) []cli.Flag {
	return Flags(append(flags,
		verb.Bool("stdout", "print the standard output"),
		verb.Bool("stderr", "print the standard error"),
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

// Log returns one stream of a task as a source.
func Log(api *client.Client, allocID, task string, stream logs.Stream) Source {
	return func(ctx context.Context, w io.Writer, last int64, follow bool) error {
		q := fromEnd(ctx, last)
		q.Params["task"], q.Params["type"] = task, string(stream)
		q.Params["follow"], q.Params["plain"] = strconv.FormatBool(follow), "true"
		return fetch(api, "/v1/client/fs/logs/"+allocID, q, w, io.Copy)
	}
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
			return fetch(api, "/v1/client/fs/stream/"+allocID, q, w, copyFrames)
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

func fetch(api *client.Client, path string, q *nomad.QueryOptions, w io.Writer, relay func(io.Writer, io.Reader) (int64, error)) error {
	body, err := api.Raw().Response(path, q)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = relay(w, body)
	return err
}

func copyFrames(w io.Writer, frames io.Reader) (written int64, err error) {
	for decoder := json.NewDecoder(frames); ; {
		var frame nomad.StreamFrame
		if err := decoder.Decode(&frame); errors.Is(err, io.EOF) {
			return written, nil
		} else if err != nil {
			return written, err
		}
		n, err := w.Write(frame.Data)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
}
