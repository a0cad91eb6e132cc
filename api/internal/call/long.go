package call

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
)

// bufferSize is how much of a long reply is in memory at a time, beside the item that is being encoded.
const bufferSize = 32 << 10

// SendLong answers with what write writes, which goes out as it is made. Were a long reply made whole first, each
// client that stopped reading would pin all of it until it was dropped, and a few dozen could exhaust the node.
//
// The answer begins only when the buffer first fills. So a short one has its length, and an early error its status.
func (c *Call) SendLong(contentType string, write func(io.Writer) error) error {
	body := &longBody{call: c, contentType: contentType, size: unknownSize}
	buffer := bufio.NewWriterSize(body, bufferSize)
	if err := write(buffer); err != nil {
		return err
	}
	body.size = buffer.Buffered()
	return buffer.Flush()
}

// longBody begins the answer at its first write.
type longBody struct {
	call        *Call
	contentType string
	size        int
}

func (b *longBody) Write(data []byte) (int, error) {
	if !b.call.answered {
		b.call.begin(http.StatusOK, b.contentType, b.size)
	}
	return b.call.Writer.Write(data)
}

// ReplyLong is [Call.SendLong] for JSON, which must have no spaces between its tokens.
func (c *Call) ReplyLong(write func(io.Writer) error) error {
	return c.SendLong(JSON, func(w io.Writer) error {
		if c.Has("pretty") {
			w = &indenter{out: w}
		}
		return write(w)
	})
}

// ReplyList answers with an array. Each item is converted only when its turn has come to be sent.
func ReplyList[T, Shown any](c *Call, items []T, convert func(T) Shown) error {
	return ReplyArray(c, items, func(w io.Writer, item T) error { return WriteJSON(w, convert(item)) })
}

// ReplyArray is [ReplyList] for items that write their own JSON.
func ReplyArray[T any](c *Call, items []T, write func(io.Writer, T) error) error {
	return c.ReplyLong(func(w io.Writer) error { return WriteArray(w, "[", items, write, "]") })
}

// WriteArray writes items with commas between them, after an opening text and before a closing one.
func WriteArray[T any](w io.Writer, opening string, items []T, write func(io.Writer, T) error, closing string) error {
	if _, err := io.WriteString(w, opening); err != nil {
		return err
	}
	for i, item := range items {
		if i > 0 {
			if _, err := io.WriteString(w, ","); err != nil {
				return err
			}
		}
		if err := write(w, item); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, closing)
	return err
}

// WriteJSON writes a value with no line break after it.
func WriteJSON(w io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}
