package store

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"caravan/model"
)

// During an upgrade, a node meets fields that its release does not know. Say that a newer node submits a job with
// such a field, and the steward, an older one, then stops the job. It copies the version, sets Stopped and stores the
// copy. If it encoded only what it knows, the field would be gone for good, on every node.
//
// So a value that had unknown fields keeps the bytes that it was decoded from, in its stamp, which every copy takes
// along. Whenever it is encoded again, for a record, a message or a snapshot, those fields are put back.

// fields and items are an encoded struct or map, and an encoded list, taken apart one level deep.
type (
	fields = map[string]codec.Raw
	items  = []codec.Raw
)

// unpack takes encoded data apart. It returns nil if the data is of another shape.
func unpack[T fields | items](c Codec, data []byte) (parts T) {
	// Left to itself, the codec would read a list as a map, and a map as a list.
	_, wantsList := any(parts).(items)
	isMap := len(data) > 0 && (data[0]&0xf0 == 0x80 || data[0] == 0xde || data[0] == 0xdf)
	isList := len(data) > 0 && (data[0]&0xf0 == 0x90 || data[0] == 0xdc || data[0] == 0xdd)
	if wantsList && !isList || !wantsList && !isMap || codec.NewDecoderBytes(data, c.lenient).Decode(&parts) != nil {
		return nil
	}
	return parts
}

// pack encodes a value so that equal values give equal bytes.
func (c Codec) pack(value any) (data []byte) {
	codec.NewEncoderBytes(&data, c.lenient).MustEncode(value)
	return data
}

// noteOriginals has each stored value in a decoded message keep its bytes, if they hold unknown fields.
func (c Codec) noteOriginals(message any, data []byte) {
	c.eachValue(reflect.ValueOf(message), data, func(value Value, data []byte) []byte {
		if codec.NewDecoderBytes(data, c.strict).Decode(emptyLike(value)) != nil {
			value.Stamped().Original = string(data)
		}
		return data
	})
}

// withUnknown returns an encoded message, with the unknown fields of the stored values in it put back.
func (c Codec) withUnknown(message any, data []byte) []byte {
	return c.eachValue(reflect.ValueOf(message), data, func(value Value, data []byte) []byte {
		original, known := []byte(value.Stamped().Original), emptyLike(value)
		if len(original) == 0 || codec.NewDecoderBytes(original, c.lenient).Decode(known) != nil {
			return data
		}
		return c.restore(original, c.pack(known), c.pack(value))
	})
}

func emptyLike(value Value) any { return reflect.New(reflect.TypeOf(value).Elem()).Interface() }

// restore adds to an edited value whatever its original has beyond the known part of that original.
func (c Codec) restore(original, known, edited []byte) []byte {
	if bytes.Equal(known, edited) {
		return original
	}
	if now := unpack[fields](c, edited); now != nil {
		before := unpack[fields](c, known)
		for name, field := range unpack[fields](c, original) {
			_, wasKnown := before[name]
			if _, present := now[name]; present && wasKnown {
				now[name] = c.restore(field, before[name], now[name])
			} else if !present && !wasKnown {
				now[name] = field
			}
		}
		return c.pack(now)
	}
	now, before, whole := unpack[items](c, edited), unpack[items](c, known), unpack[items](c, original)
	if len(now) == 0 || len(before) != len(whole) {
		return edited
	}
	for i, item := range now {
		if was := c.earlierItem(before, i, item); was >= 0 {
			now[i] = c.restore(whole[was], before[was], item)
		}
	}
	return c.pack(now)
}

// earlierItem returns which item of a list another was made from, or -1. Its place does not tell, since items come and
// go. It must be unchanged, or have the same Name, as groups and tasks do.
func (c Codec) earlierItem(before items, place int, item codec.Raw) int {
	if place < len(before) && bytes.Equal(before[place], item) {
		return place
	}
	if was := slices.IndexFunc(before, func(old codec.Raw) bool { return bytes.Equal(old, item) }); was >= 0 {
		return was
	}
	name := unpack[fields](c, item)["Name"]
	return slices.IndexFunc(before, func(old codec.Raw) bool {
		return name != nil && bytes.Equal(unpack[fields](c, old)["Name"], name)
	})
}

// eachValue replaces the encoding of each stored value in a message with what edit returns. It finds those in fields,
// however deep, and in lists of stored values.
func (c Codec) eachValue(v reflect.Value, data []byte, edit func(Value, []byte) []byte) []byte {
	v = reflect.Indirect(v)
	switch {
	case !holdsValue(v, func(Value) bool { return true }):
		return data
	case asValue(v) != nil:
		return edit(asValue(v), data)
	case v.Kind() == reflect.Slice:
		list := unpack[items](c, data)
		for i := range min(len(list), v.Len()) {
			list[i] = c.eachValue(v.Index(i), list[i], edit)
		}
		return c.pack(list)
	}
	parts := unpack[fields](c, data)
	for name, part := range parts {
		if field, known := v.Type().FieldByName(name); known && len(field.Index) == 1 {
			parts[name] = c.eachValue(v.Field(field.Index[0]), part, edit)
		}
	}
	return c.pack(parts)
}

// holdsValue reports whether a message holds a stored value that matches.
func holdsValue(v reflect.Value, matches func(Value) bool) bool {
	v = reflect.Indirect(v)
	if value := asValue(v); value != nil {
		return matches(value)
	}
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanInterface() && holdsValue(v.Field(i), matches) {
				return true
			}
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Implements(reflect.TypeFor[Value]()):
		for i := range v.Len() {
			if holdsValue(v.Index(i), matches) {
				return true
			}
		}
	}
	return false
}

// asValue returns a struct as a stored value, or nil if it does not begin with a stamp.
func asValue(v reflect.Value) Value {
	if v.Kind() != reflect.Struct || !v.CanAddr() || v.NumField() == 0 || v.Field(0).Type() != reflect.TypeFor[model.Stamp]() {
		return nil
	}
	value, _ := v.Addr().Interface().(Value)
	return value
}
