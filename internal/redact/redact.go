// Package redact hides the credentials in URLs, wherever in a text or a value they stand, and secrets that are known.
package redact

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Mark stands in for what is hidden.
const Mark = "<redacted>"

// A URL need not parse: it may be part of a command line, name a getter in front, or hold ${...} references.
var patterns = sync.OnceValue(func() (p struct{ user, parameter *regexp.Regexp }) {
	// The user's name goes too, since it may be a token. A password that was not escaped may hold a slash, but a colon
	// and digits before a slash are a port.
	p.user = regexp.MustCompile(`://(?:[^/\s]*|[^/\s:\[]*:\d*[^/\s\d]\S*)@`)
	p.parameter = regexp.MustCompile(`(?i)([?&;][\w.-]*(?:pass|pwd|secret|token|key|sig|credential|auth)[\w.-]*=)[^&;\s"']+`)
	return p
})

// Text hides the user and password of each URL in a text, and the query parameters that are named like a secret.
func Text(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	text = patterns().user.ReplaceAllLiteralString(text, "://"+Mark+"@")
	return patterns().parameter.ReplaceAllString(text, "${1}"+Mark)
}

// shortestValue keeps a value such as "1" from blotting out half of a message.
const shortestValue = 4

// Values hides some known secrets in a text, both as they are and as %q writes them.
func Values(text string, secrets []string) string {
	// The longest go first, or one that is a part of another would leave the rest of that in view.
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if quoted := strconv.Quote(secret); len(secret) >= shortestValue {
			text = strings.ReplaceAll(strings.ReplaceAll(text, secret, Mark), quoted[1:len(quoted)-1], Mark)
		}
	}
	return text
}

// Copy returns a deep copy of a value, with [Text] applied to every string that its JSON would show.
func Copy[T any](value T) T {
	replace(reflect.ValueOf(&value).Elem())
	return value
}

// replace overwrites a value with its redacted copy, and changes nothing that the value points to.
func replace(v reflect.Value) {
	if v.Kind() == reflect.Struct {
		for _, field := range v.Fields() {
			replace(field)
		}
		return
	}
	if !v.CanSet() || v.IsZero() {
		return
	}
	if raw, ok := v.Interface().(json.RawMessage); ok {
		v.SetBytes(copyOfJSON(raw))
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(Text(v.String()))
	case reflect.Pointer:
		v.Set(copyOf(v.Elem()).Addr())
	case reflect.Interface:
		v.Set(copyOf(v.Elem()))
	case reflect.Slice:
		list := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(list, v)
		for i := range list.Len() {
			replace(list.Index(i))
		}
		v.Set(list)
	case reflect.Map:
		entries := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			entries.SetMapIndex(copyOf(key), copyOf(value))
		}
		v.Set(entries)
	default:
	}
}

func copyOf(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	replace(copied)
	return copied
}

// copyOfJSON returns nil, which is written as null, for what is not JSON.
func copyOfJSON(raw json.RawMessage) json.RawMessage {
	var value any
	if json.Unmarshal(raw, &value) != nil {
		return nil
	}
	copied, _ := json.Marshal(Copy(value)) // what was decoded can be encoded
	return copied
}
