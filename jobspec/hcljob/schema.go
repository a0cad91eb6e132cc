package hcljob

import (
	"reflect"
	"strings"
)

// schema is what the hcl tags of a struct say.
type schema struct {
	labels []field
	fields map[string]field
}

// field is one tagged field of a struct.
type field struct {
	index    []int
	isBlock  bool
	required bool
}

func (d *decoder) schemaOf(t reflect.Type) *schema {
	if s, known := d.schemas[t]; known {
		return s
	}
	s := &schema{fields: map[string]field{}}
	for _, f := range reflect.VisibleFields(t) {
		tag, tagged := f.Tag.Lookup("hcl")
		if !tagged {
			continue
		}
		name, kind, _ := strings.Cut(tag, ",")
		if kind == "label" {
			s.labels = append(s.labels, field{index: f.Index})
			continue
		}
		required := kind == "" && f.Type.Kind() != reflect.Pointer
		s.fields[name] = field{index: f.Index, isBlock: kind == "block", required: required}
	}
	d.schemas[t] = s
	return s
}

// slot is a field of the particular value that a block is decoded into.
type slot struct {
	field
	value reflect.Value
}

// slotsOf returns the labels and fields of some structs taken together. A later struct's field wins.
func (d *decoder) slotsOf(structs ...reflect.Value) (labels []reflect.Value, slots map[string]slot) {
	slots = map[string]slot{}
	for _, target := range structs {
		s := d.schemaOf(target.Type())
		for _, label := range s.labels {
			labels = append(labels, target.FieldByIndex(label.index))
		}
		for name, f := range s.fields {
			slots[name] = slot{f, target.FieldByIndex(f.index)}
		}
	}
	return labels, slots
}

// holdsText reports whether a type is a map of strings, or of lists of them, such as env, meta and header.
func holdsText(t reflect.Type) bool {
	return t.Kind() == reflect.Map && (t.Elem().Kind() == reflect.String || t.Elem().Kind() == reflect.Slice)
}
