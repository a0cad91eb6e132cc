package store

import (
	"reflect"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// Codec is the encoding of records and of messages between peers: MessagePack, with fields by name. It keeps the
// fields of stored values that this release does not know.
type Codec struct {
	// strict is the quick way, and fails at the first unknown field.
	strict, lenient *codec.MsgpackHandle
}

// NewCodec returns a codec, which caches what it learns about each type.
func NewCodec() Codec {
	c := Codec{newHandle(), newHandle()}
	c.strict.ErrorIfNoField = true
	c.lenient.Canonical, c.lenient.Raw = true, true
	return c
}

func newHandle() *codec.MsgpackHandle {
	handle := &codec.MsgpackHandle{WriteExt: true}
	handle.MaxInitLen = 1024 // a length in the input reserves no more than this until the items arrive
	return handle
}

// Encode encodes one of Caravan's own types, which cannot fail.
func (c Codec) Encode(message any) []byte {
	data := make([]byte, 0, 512)
	codec.NewEncoderBytes(&data, c.strict).MustEncode(message)
	if holdsValue(reflect.ValueOf(message), func(value Value) bool { return value.Stamped().Original != "" }) {
		return c.withUnknown(message, data)
	}
	return data
}

// Decode decodes into the value that target points to.
func (c Codec) Decode(data []byte, target any) error {
	if codec.NewDecoderBytes(data, c.strict).Decode(target) == nil {
		return nil
	}
	if err := codec.NewDecoderBytes(data, c.lenient).Decode(target); err != nil {
		return err
	}
	c.noteOriginals(target, data)
	return nil
}
