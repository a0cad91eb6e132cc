package call

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"caravan/model"
)

// The types of content.
const (
	JSON   = "application/json"
	Text   = "text/plain; charset=utf-8"
	Binary = "application/octet-stream"
)

// Error is an error with a status code that no [model.FaultKind] stands for.
type Error struct {
	Status  int
	Message string
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Status returns the status code for an error.
func Status(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return http.StatusServiceUnavailable
	}
	var kind model.FaultKind
	if fault, ok := errors.AsType[*model.Fault](err); ok {
		kind = fault.Kind
	}
	switch kind {
	case model.Invalid:
		return http.StatusBadRequest
	case model.NotFound:
		return http.StatusNotFound
	case model.Conflict:
		return http.StatusConflict
	case model.Forbidden:
		return http.StatusForbidden
	case model.Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// Fail answers with an error as a line of text. If an answer has begun it breaks the connection instead, so that
// the client cannot take the part for the whole.
func (c *Call) Fail(err error) {
	if c.answered {
		panic(http.ErrAbortHandler)
	}
	c.begin(Status(err), Text, len(err.Error()))
	io.WriteString(c.Writer, err.Error()) //nolint:errcheck // A client that has gone cannot be told.
}

// SetIndex sets the headers that Nomad's client reads from every reply.
func (c *Call) SetIndex(index model.Index) {
	header := c.Writer.Header()
	header["X-Nomad-Index"] = []string{strconv.FormatUint(uint64(index), 10)}
	header["X-Nomad-Knownleader"] = []string{"true"}
	header["X-Nomad-Lastcontact"] = []string{"0"}
}

// Reply answers with a value in JSON. What can grow with the cluster goes by [ReplyList] or [Call.ReplyLong] instead.
func (c *Call) Reply(value any) error { return c.ReplyAs(http.StatusOK, value) }

// ReplyAs is [Call.Reply] with another status.
func (c *Call) ReplyAs(status int, value any) error {
	data, err := json.Marshal(value)
	if c.Has("pretty") && err == nil {
		data, err = json.MarshalIndent(json.RawMessage(data), "", indentation)
	}
	if err != nil {
		return err
	}
	return c.Send(status, JSON, data)
}

// Send answers with bytes.
func (c *Call) Send(status int, contentType string, data []byte) error {
	c.begin(status, contentType, len(data))
	_, err := c.Writer.Write(data)
	return err
}

// Done answers that there is nothing to say.
func (c *Call) Done() error { return c.Reply(struct{}{}) }

// unknownSize is the size of an answer that is streamed.
const unknownSize = -1

func (c *Call) begin(status int, contentType string, size int) {
	c.answered = true
	header := c.Writer.Header()
	header["Content-Type"] = []string{contentType}
	// What tasks and users wrote is served from the dashboard's origin, so no browser may take it for a page.
	header["X-Content-Type-Options"] = []string{"nosniff"}
	header["Cache-Control"] = []string{"no-store"}
	if size != unknownSize {
		header["Content-Length"] = []string{strconv.Itoa(size)}
	}
	c.Writer.WriteHeader(status)
}
