package call

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"caravan/internal/text"
	"caravan/jobspec/expr"
	"caravan/model"
)

const (
	// MaxBody is the size in bytes of the largest body that holds no job or snapshot.
	MaxBody = 1 << 20
	// MaxNesting is how deeply the JSON of a body may nest.
	MaxNesting = 100
)

// Body returns the request's body, which may be no longer than limit. It can be asked for more than once.
func (c *Call) Body(limit int64) ([]byte, error) {
	if max(c.Request.ContentLength, int64(len(c.body))) > limit {
		return nil, tooLarge(limit)
	}
	if c.body != nil {
		return c.body, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge(limit)
	} else if err != nil {
		return nil, model.Invalid.Errorf("the request's body did not arrive whole: %v", err)
	}
	c.body = body
	return body, nil
}

func tooLarge(limit int64) error {
	return &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("the request's body is over the limit of %d KiB", limit>>10)}
}

// Decode reads a JSON body of up to [MaxBody] bytes. An empty one stands for the zero value.
func Decode[T any](c *Call) (T, error) { return DecodeUpTo[T](c, MaxBody) }

// DecodeUpTo is [Decode] with another limit.
func DecodeUpTo[T any](c *Call, limit int64) (value T, err error) {
	body, err := c.Body(limit)
	if err != nil || len(body) == 0 {
		return value, err
	}
	body, err = text.Decode("the request's body", body) // it is often a person's file, sent by curl
	switch {
	case err != nil:
		return value, model.Invalid.Errorf("%v", err)
	case expr.JSONDepth(body) > MaxNesting:
		return value, model.Invalid.Errorf("the request's JSON nests deeper than %d levels", MaxNesting)
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, model.Invalid.Errorf("the request's body is not the JSON that this endpoint takes: %v", err)
	}
	return value, nil
}
