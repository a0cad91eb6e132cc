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

	"dario.cat/mergo"
	"github.com/BurntSushi/toml"
	"github.com/davecgh/go-spew/spew"
	"go.yaml.in/yaml/v2" // as in Nomad, YAML 1.1: yes and off are booleans
)

// dataFunctions parse, encode and search. The parsers take empty text for a zero value.
func dataFunctions() template.FuncMap {
	return template.FuncMap{
		"parseBool":  func(s string) (bool, error) { return strconv.ParseBool(cmp.Or(s, "false")) },
		"parseFloat": func(s string) (float64, error) { return strconv.ParseFloat(cmp.Or(s, "0"), 64) },
		"parseInt":   func(s string) (int64, error) { return strconv.ParseInt(cmp.Or(s, "0"), 10, 64) },
		"parseUint":  func(s string) (uint64, error) { return strconv.ParseUint(cmp.Or(s, "0"), 10, 64) },
		"parseJSON":  parser(json.Unmarshal),
		"parseYAML":  parseYAML,

		"toJSON":                jsonEncoder("", true),
		"toJSONPretty":          jsonEncoder("  ", true),
		"toUnescapedJSON":       jsonEncoder("", false),
		"toUnescapedJSONPretty": jsonEncoder("  ", false),
		"toYAML":                toYAML,
		"toTOML":                toTOML,
		"spew_sdump":            spew.Sdump,
		"spew_sprintf":          spew.Sprintf,

		"in":             in,
		"contains":       func(item, list any) bool { return in(list, item) },
		"containsAll":    func(wanted []any, list any) bool { return !someOf(wanted, list, false) },
		"containsAny":    func(wanted []any, list any) bool { return someOf(wanted, list, true) },
		"containsNone":   func(wanted []any, list any) bool { return !someOf(wanted, list, true) },
		"containsNotAll": func(wanted []any, list any) bool { return someOf(wanted, list, false) },

		"explodeMap":           explodeMap,
		"mergeMap":             merger(),
		"mergeMapWithOverride": merger(mergo.WithOverride),
	}
}

func parser(unmarshal func([]byte, any) error) func(string) (any, error) {
	return func(s string) (value any, err error) {
		err = unmarshal([]byte(cmp.Or(s, "{}")), &value)
		return value, err
	}
}

func parseYAML(s string) (any, error) {
	value, err := parser(yaml.Unmarshal)(s)
	return withTextKeys(value), err
}

// withTextKeys gives each map whose keys are all text the type that other functions, such as toJSON, can take.
func withTextKeys(value any) any {
	switch value := value.(type) {
	case []any:
		return convert(value, withTextKeys)
	case map[any]any:
		byText := make(map[string]any, len(value))
		for key, inner := range value {
			value[key] = withTextKeys(inner)
			if text, ok := key.(string); ok {
				byText[text] = value[key]
			}
		}
		if len(byText) == len(value) {
			return byText
		}
	}
	return value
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
	text, err := yaml.Marshal(value)
	return string(bytes.TrimSpace(text)), err
}

func toTOML(value any) (string, error) {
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
		return reflect.DeepEqual(plain(element), plain(item))
	})
}

// someOf reports whether one of the wanted items is in the list, or with present false, whether one is not.
func someOf(wanted []any, list any, present bool) bool {
	return slices.ContainsFunc(wanted, func(item any) bool { return in(list, item) == present })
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

// merger returns a function that merges its second map into its first, which it changes, to any depth. Without the
// option to override, it fills in only what is missing or empty there, such as "", 0 and false.
func merger(options ...func(*mergo.Config)) func(into, from map[string]any) (map[string]any, error) {
	return func(into, from map[string]any) (map[string]any, error) {
		err := mergo.Map(&into, from, options...)
		return into, err
	}
}
