package drivers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"caravan/internal/suggest"
)

// DecodeConfig fills the struct that target points to from a task's config block, by the fields' json tags.
// It converts as HCL does: numbers and bools to strings and back, and a block, which arrives as a list of
// objects, to a struct or map. Fields that the config leaves out keep their values. An unknown key is an
// error that names the nearest valid one, and all errors are reported at once.
func DecodeConfig(config json.RawMessage, target any) error {
	return decoder{}.decode(config, target)
}

// DecodeUnresolvedConfig is DecodeConfig for a job that has not reached its node: a string that holds a
// ${...} reference may stand for a number or a bool, whose field is then left alone.
func DecodeUnresolvedConfig(config json.RawMessage, target any) error {
	return decoder{unresolved: true}.decode(config, target)
}

// HasReference reports whether a setting holds a ${...} reference, and so cannot be judged yet.
func HasReference(setting string) bool { return strings.Contains(setting, "${") }

type decoder struct{ unresolved bool }

func (d decoder) decode(config json.RawMessage, target any) error {
	if len(config) == 0 {
		return nil
	}
	parser := json.NewDecoder(bytes.NewReader(config))
	parser.UseNumber()
	var tree any
	if err := parser.Decode(&tree); err != nil {
		return fmt.Errorf("config is not valid JSON: %w", err)
	}
	return d.value("config", tree, reflect.ValueOf(target).Elem())
}

func (d decoder) value(path string, from any, to reflect.Value) error {
	if from == nil {
		return nil
	}
	switch to.Kind() {
	case reflect.Pointer:
		if to.IsNil() {
			to.Set(reflect.New(to.Type().Elem()))
		}
		return d.value(path, from, to.Elem())
	case reflect.Interface:
		to.Set(reflect.ValueOf(from))
		return nil
	case reflect.Struct:
		return d.block(path, from, to)
	case reflect.Map:
		return d.mapping(path, from, to)
	case reflect.Slice:
		return d.list(path, from, to)
	default:
		return d.scalar(path, from, to)
	}
}

func (d decoder) block(path string, from any, to reflect.Value) error {
	if blocks, ok := from.([]any); ok && len(blocks) > 1 {
		return fmt.Errorf("%s may be given only once", path)
	}
	object, ok := merged(from)
	if !ok {
		return fmt.Errorf("%s must be a block", path)
	}
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(to.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field.Index
		}
	}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if index, ok := fields[key]; ok {
			errs = append(errs, d.value(path+"."+key, object[key], to.FieldByIndex(index)))
		} else {
			errs = append(errs, unknownKey(path, key, slices.Sorted(maps.Keys(fields))))
		}
	}
	return errors.Join(errs...)
}

func (d decoder) mapping(path string, from any, to reflect.Value) error {
	object, ok := merged(from)
	if !ok {
		return fmt.Errorf("%s must be a map", path)
	}
	to.Set(reflect.MakeMapWithSize(to.Type(), len(object)))
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(object)) {
		item := reflect.New(to.Type().Elem()).Elem()
		errs = append(errs, d.value(path+"."+key, object[key], item))
		to.SetMapIndex(reflect.ValueOf(key).Convert(to.Type().Key()), item)
	}
	return errors.Join(errs...)
}

func (d decoder) list(path string, from any, to reflect.Value) error {
	items, ok := from.([]any)
	if _, single := from.(map[string]any); single {
		items, ok = []any{from}, true
	}
	if !ok {
		return fmt.Errorf("%s must be a list, in square brackets", path)
	}
	to.Set(reflect.MakeSlice(to.Type(), len(items), len(items)))
	var errs []error
	for i, item := range items {
		errs = append(errs, d.value(path+"["+strconv.Itoa(i)+"]", item, to.Index(i)))
	}
	return errors.Join(errs...)
}

func (d decoder) scalar(path string, from any, to reflect.Value) error {
	switch from.(type) {
	case []any, map[string]any:
		return fmt.Errorf("%s must be a single value, not a list or block", path)
	}
	text := fmt.Sprint(from)
	switch {
	case to.Kind() == reflect.String:
		to.SetString(text)
	case d.unresolved && HasReference(text):
	case json.Unmarshal([]byte(text), to.Addr().Interface()) == nil:
	case to.Kind() == reflect.Bool:
		return fmt.Errorf("%s must be true or false, not %q", path, text)
	case to.CanFloat():
		return fmt.Errorf("%s must be a number, not %q", path, text)
	default:
		return fmt.Errorf("%s must be a whole number that fits %s, not %q", path, to.Kind(), text)
	}
	return nil
}

// merged returns an object as it is, and a list of objects as one.
func merged(from any) (map[string]any, bool) {
	blocks, ok := from.([]any)
	if !ok {
		object, ok := from.(map[string]any)
		return object, ok
	}
	all := map[string]any{}
	for _, block := range blocks {
		object, ok := block.(map[string]any)
		if !ok {
			return nil, false
		}
		maps.Copy(all, object)
	}
	return all, true
}

func unknownKey(path, key string, valid []string) error {
	return fmt.Errorf("%s has no setting %q%s", path, key, suggest.Hint(key, slices.Values(valid)))
}
