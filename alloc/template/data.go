package template

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/BurntSushi/toml"
	"go.yaml.in/yaml/v3"
)

// dataFunctions parse, encode and search. The parsers take empty text for a zero value.
func dataFunctions() template.FuncMap {
	return template.FuncMap{
		"parseBool":  func(s string) (bool, error) { return strconv.ParseBool(cmp.Or(s, "false")) },
		"parseFloat": func(s string) (float64, error) { return strconv.ParseFloat(cmp.Or(s, "0"), 64) },
		"parseInt":   func(s string) (int64, error) { return strconv.ParseInt(cmp.Or(s, "0"), 10, 64) },
		"parseUint":  func(s string) (uint64, error) { return strconv.ParseUint(cmp.Or(s, "0"), 10, 64) },
		"parseJSON":  parser(json.Unmarshal),
		"parseYAML":  parser(yaml.Unmarshal),

		"toJSON":                jsonEncoder("", true),
		"toJSONPretty":          jsonEncoder("  ", true),
		"toUnescapedJSON":       jsonEncoder("", false),
		"toUnescapedJSONPretty": jsonEncoder("  ", false),
		"toYAML":                toYAML,
		"toTOML":                toTOML,

		"in":             in,
		"contains":       func(item, list any) bool { return in(list, item) },
		"containsAll":    func(wanted, list any) bool { return !someOf(wanted, list, false) },
		"containsAny":    func(wanted, list any) bool { return someOf(wanted, list, true) },
		"containsNone":   func(wanted, list any) bool { return !someOf(wanted, list, true) },
		"containsNotAll": func(wanted, list any) bool { return someOf(wanted, list, false) },

		"explodeMap":           explodeMap,
		"mergeMap":             func(into, from map[string]any) map[string]any { return merge(into, from, false) },
		"mergeMapWithOverride": func(into, from map[string]any) map[string]any { return merge(into, from, true) },
	}
}

func parser(unmarshal func([]byte, any) error) func(string) (any, error) {
	return func(s string) (value any, err error) {
		err = unmarshal([]byte(cmp.Or(s, "{}")), &value)
		return value, err
	}
}

// encode returns what write writes, without the line break at its end.
func encode(write func(io.Writer) error) (string, error) {
	var out bytes.Buffer
	err := write(&out)
	return strings.TrimSpace(out.String()), err
}

func jsonEncoder(indent string, escapeHTML bool) func(any) (string, error) {
	return func(value any) (string, error) {
		return encode(func(w io.Writer) error {
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", indent)
			encoder.SetEscapeHTML(escapeHTML)
			return encoder.Encode(value)
		})
	}
}

func toYAML(value any) (string, error) {
	return encode(func(w io.Writer) error {
		encoder := yaml.NewEncoder(w)
		encoder.SetIndent(2)
		return cmp.Or(encoder.Encode(value), encoder.Close())
	})
}

func toTOML(value map[string]any) (string, error) {
	return encode(func(w io.Writer) error { return toml.NewEncoder(w).Encode(value) })
}

// in reports whether a list holds an item, or a text holds another.
func in(list, item any) bool {
	if text, ok := list.(string); ok {
		part, ok := item.(string)
		return ok && strings.Contains(text, part)
	}
	wanted, numeric := toNumber(item)
	return slices.ContainsFunc(elements(list), func(element any) bool {
		if n, ok := toNumber(element); ok && numeric {
			return n.float == wanted.float
		}
		return reflect.DeepEqual(element, item)
	})
}

// someOf reports whether one of the wanted items is in the list, or with present false, whether one is not.
func someOf(wanted, list any, present bool) bool {
	return slices.ContainsFunc(elements(wanted), func(item any) bool { return in(list, item) == present })
}

func elements(list any) []any {
	var all []any
	if value := reflect.ValueOf(list); value.Kind() == reflect.Slice {
		for _, element := range value.Seq2() {
			all = append(all, element.Interface())
		}
	}
	return all
}

// explodeMap turns keys with slashes into nested maps.
func explodeMap(flat map[string]any) (map[string]any, error) {
	root := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(flat)) {
		parts := strings.Split(key, "/")
		here := root
		for _, folder := range parts[:len(parts)-1] {
			if here[folder] == nil {
				here[folder] = map[string]any{}
			}
			var ok bool
			here, ok = here[folder].(map[string]any)
			if !ok {
				return nil, refusef("a key has a value, and is also a folder of other keys")
			}
		}
		if name := parts[len(parts)-1]; name != "" {
			here[name] = flat[key]
		}
	}
	return root, nil
}

// merge returns the deep union of two maps.
func merge(into, from map[string]any, override bool) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, into)
	for key, value := range from {
		old, exists := merged[key]
		oldMap, wasMap := old.(map[string]any)
		newMap, isMap := value.(map[string]any)
		switch {
		case wasMap && isMap:
			merged[key] = merge(oldMap, newMap, override)
		case !exists || override:
			merged[key] = value
		}
	}
	return merged
}
