package cluster

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"caravan/store"
)

// Limits on the size of one message.
const (
	maxGreeting = 4 << 10
	maxRequest  = 64 << 20
	maxState    = 1 << 30 // a push, or the answer to a pull, which may be the whole state
)

// framing writes values as messages: a length of four bytes, then the value.
type framing struct{ codec store.Codec }

func (f framing) encode(value any) []byte {
	body := f.codec.Encode(value)
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...)
}

func (f framing) write(w io.Writer, value any) error {
	_, err := w.Write(f.encode(value))
	return err
}

func (f framing) read(r io.Reader, limit uint32, target any) error {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > limit {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	// Memory is taken as the bytes arrive, not as the length says.
	body := bytes.NewBuffer(make([]byte, 0, min(size, 64<<10)+bytes.MinRead))
	if _, err := io.CopyN(body, r, int64(size)); err != nil {
		return err
	}
	return f.codec.Decode(body.Bytes(), target)
}
