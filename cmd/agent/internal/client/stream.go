package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

// maxComplaint bounds how much of a refusal is read.
const maxComplaint = 64 << 10

// refusal is an answer other than 200, like Nomad's own error, which only its client can make.
type refusal struct {
	code int
	body string
}

func (r refusal) Error() string   { return http.StatusText(r.code) + ": " + r.body }
func (r refusal) StatusCode() int { return r.code }
func (r refusal) Body() string    { return r.body }

// Stream writes a body to a path, and returns the answer as it arrives. Nomad's client streams only reads.
func (c *Client) Stream(ctx context.Context, path string, body any) (io.ReadCloser, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, strings.TrimSuffix(c.Address(), "/")+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	if c.token != "" {
		request.Header.Set("X-Nomad-Token", c.token)
	}
	response, err := c.Raw().Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		complaint, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaint)) // the status alone is enough
		return nil, refusal{response.StatusCode, string(complaint)}
	}
	return response.Body, nil
}
