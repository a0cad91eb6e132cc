package drivers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"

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
	keys, err := fill(target, tree, d.convert)
	if err != nil {
		// mapstructure lists no keys for a block that has a bad value, so go again and skip those values.
		keys, _ = fill(target, tree, func(from, to reflect.Value) (any, error) {
			value, _ := d.convert(from, to)
			return value, nil
		})
	}
	return errors.Join(append(badValues(err), unknownKeys(keys)...)...)
}

func fill(target, tree any, convert mapstructure.DecodeHookFuncValue) (keys mapstructure.Metadata, err error) {
	filler, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: target, Metadata: &keys, DecodeHook: convert, RootName: "config", TagName: "json", Squash: true,
		MatchName: func(key, field string) bool { return key == field },
	})
	if err == nil {
		err = filler.Decode(tree)
	}
	return keys, err
}

// convert gives a value the shape that its field needs. With an error the value is nil, which is skipped.
func (d decoder) convert(from, to reflect.Value) (any, error) {
	value := from.Interface()
	items, isList := value.([]any)
	_, isObject := value.(map[string]any)
	switch kind := to.Kind(); {
	case kind == reflect.Pointer, kind == reflect.Interface, kind == reflect.Slice && isList:
		return value, nil
	case kind == reflect.Slice && isObject:
		return []any{value}, nil
	case kind == reflect.Slice:
		return nil, errors.New("must be a list, in square brackets")
	case kind == reflect.Struct && len(items) > 1:
		return nil, errors.New("may be given only once")
	case kind == reflect.Struct:
		return merged(value, "block")
	case kind == reflect.Map:
		return merged(value, "map")
	case isList || isObject:
		return nil, errors.New("must be a single value, not a list or block")
	default:
		return d.scalar(fmt.Sprint(value), to.Type())
	}
}

// scalar is stricter than mapstructure's own conversions, which turn true into "1" and wrap a number that is too large.
func (d decoder) scalar(text string, to reflect.Type) (any, error) {
	if to.Kind() == reflect.String {
		return text, nil
	}
	if d.unresolved && HasReference(text) {
		return nil, nil
	}
	value := reflect.New(to)
	err := json.Unmarshal([]byte(text), value.Interface())
	switch {
	case err == nil:
		return value.Elem().Interface(), nil
	case to.Kind() == reflect.Bool:
		return nil, fmt.Errorf("must be true or false, not %q", text)
	case value.Elem().CanFloat():
		return nil, fmt.Errorf("must be a number, not %q", text)
	default:
		return nil, fmt.Errorf("must be a whole number that fits %s, not %q", to.Kind(), text)
	}
}

// merged returns an object as it is, and a list of objects as one.
func merged(value any, want string) (any, error) {
	blocks, isList := value.([]any)
	if !isList {
		blocks = []any{value}
	}
	all := map[string]any{}
	for _, block := range blocks {
		object, ok := block.(map[string]any)
		if !ok {
			return nil, errors.New("must be a " + want)
		}
		maps.Copy(all, object)
	}
	return all, nil
}

// badValues takes mapstructure's tree of errors apart, into one sentence for each setting.
func badValues(err error) (all []error) {
	switch err := err.(type) { //nolint:errorlint // Each level of the tree is visited in turn.
	case nil:
	case *mapstructure.DecodeError:
		all = append(all, fmt.Errorf("%s %w", err.Name(), err.Unwrap()))
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			all = append(all, badValues(inner)...)
		}
	case interface{ Unwrap() error }:
		all = badValues(err.Unwrap())
	default:
		all = append(all, err)
	}
	slices.SortFunc(all, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return all
}

// unknownKeys offers, for each key that no field took, the nearest setting of its block that was left out.
func unknownKeys(keys mapstructure.Metadata) (all []error) {
	split := func(path string) (block, key string) {
		dot := strings.LastIndex(path, ".")
		return path[:dot], path[dot+1:]
	}
	unset := map[string][]string{}
	for _, path := range slices.Sorted(slices.Values(keys.Unset)) {
		block, key := split(path)
		unset[block] = append(unset[block], key)
	}
	for _, path := range slices.Sorted(slices.Values(keys.Unused)) {
		block, key := split(path)
		all = append(all, fmt.Errorf("%s has no setting %q%s", block, key, suggest.Hint(key, slices.Values(unset[block]))))
	}
	return all
}
