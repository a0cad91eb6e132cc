package jobspec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/suggest"
	"caravan/jobspec/expr"
)

// maxJSONItems bounds the objects and elements of lists in a job's JSON. It is checked before anything is decoded,
// because the three bytes "{}," become a struct of several hundred.
const maxJSONItems = 100_000

// DecodeJSON reads a job in JSON, bare or wrapped in {"Job": ...}. What stands beside "Job" is the caller's to
// read. A field that the API does not have is refused, unless it is empty. The error is a [Problems].
func DecodeJSON(source []byte) (*api.Job, error) {
	decoded, problems := decodeText("JSON", source)
	if problems != nil {
		return nil, problems
	}
	job, _, problems := decodeJSON("", decoded)
	if problems != nil {
		return nil, problems
	}
	return job, nil
}

func decodeJSON(name string, source []byte) (job *api.Job, warnings, problems Problems) {
	if expr.JSONDepth(source) > expr.MaxDepth {
		return nil, nil, Problems{{Position: name, Message: fmt.Sprintf("nested more than %d levels deep", expr.MaxDepth)}}
	}
	if expr.JSONItems(source) > maxJSONItems {
		return nil, nil, Problems{{Position: name, Message: fmt.Sprintf("holds more than %d objects and elements of lists", maxJSONItems)}}
	}
	// Nearly every job has only known fields, and is read only once.
	var either struct {
		*api.Job
		Wrapped *api.Job `json:"Job"`
	}
	strict := json.NewDecoder(bytes.NewReader(source))
	strict.DisallowUnknownFields()
	if strict.Decode(&either) == nil && len(bytes.TrimSpace(source[strict.InputOffset():])) == 0 {
		if either.Job == nil && either.Wrapped != nil {
			return either.Wrapped, nil, nil
		}
		if either.Job != nil && either.Wrapped == nil {
			return either.Job, nil, nil
		}
	}

	var tree map[string]any
	for _, target := range []any{&tree, &either} {
		if err := json.Unmarshal(source, target); err != nil {
			return nil, nil, Problems{describeJSON(err, name, source)}
		}
	}
	unknown := &findings{}
	job = either.Job
	if either.Wrapped != nil {
		job, tree = either.Wrapped, unwrap(tree, unknown.root())
	}
	if job == nil {
		return nil, nil, Problems{{Position: name, Message: `there is no job; send one as {"Job": {"ID": ...}}`}}
	}
	checkFields(tree, reflect.TypeFor[api.Job](), unknown.root())
	return job, unknown.warnings, unknown.errors
}

// unwrap returns what is under "Job", with a warning for whatever else the wrapper sets.
func unwrap(wrapper map[string]any, at place) (job map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(wrapper)) {
		if strings.EqualFold(key, "Job") {
			job, _ = wrapper[key].(map[string]any)
		} else if !isEmpty(wrapper[key]) {
			at.warnf(key, `stands beside "Job", where it has no effect in a file`)
		}
	}
	return job
}

// checkFields reports each field of a JSON value that is set, but that the type does not have.
func checkFields(value any, t reflect.Type, at place) {
	switch t.Kind() {
	case reflect.Pointer:
		checkFields(value, t.Elem(), at)
	case reflect.Slice:
		list, _ := value.([]any)
		for i, element := range list {
			checkFields(element, t.Elem(), at.nth("", i))
		}
	case reflect.Map:
		object, _ := value.(map[string]any)
		for key, element := range object {
			checkFields(element, t.Elem(), at.named("", key))
		}
	case reflect.Struct:
		object, _ := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(object)) {
			checkField(key, object[key], t, at)
		}
	default:
	}
}

func checkField(key string, value any, owner reflect.Type, at place) {
	if isEmpty(value) || at.findings.full() {
		return
	}
	if field, known := owner.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) }); known {
		checkFields(value, field.Type, at.in(key))
		return
	}
	// Nomad's servers copy the job's namespace into each service that they serve.
	if owner == reflect.TypeFor[api.Service]() && key == "Namespace" {
		return
	}
	var names []string
	for field := range owner.Fields() {
		names = append(names, field.Name)
	}
	at.errorf(key, "unknown field%s", suggest.Lazy(key, slices.Values(names)))
}

func isEmpty(value any) bool { return value == nil || isUnset(reflect.ValueOf(value)) }

func describeJSON(err error, name string, source []byte) Problem {
	p, offset := Problem{Message: "invalid JSON: " + err.Error()}, int64(0)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mismatch.Offset
		p.Path, p.Message = mismatch.Field, fmt.Sprintf("found a JSON %s where %s belongs", mismatch.Value, mismatch.Type)
	}
	before := source[:min(offset, int64(len(source)))]
	p.Position = fmt.Sprintf("%s:%d", cmp.Or(name, "JSON"), 1+bytes.Count(before, []byte("\n")))
	p.Excerpt = excerpt(source, max(len(before)-1, 0))
	return p
}
