package template

import (
	"cmp"
	"iter"
	"maps"
	"reflect"
	"slices"
	"text/template"
)

func (b *budget) allBounded(functions template.FuncMap) template.FuncMap {
	all := make(template.FuncMap, len(functions))
	for name, function := range functions {
		all[name] = b.bounded(name, function)
	}
	return all
}

// bounded returns a function that fails rather than make something too large, and that takes its arguments as
// [plainArguments] does. It fails by panicking, which text/template turns into the function's error.
func (b *budget) bounded(name string, function any) any {
	inner := reflect.ValueOf(function)
	return reflect.MakeFunc(loosened(inner.Type()), func(args []reflect.Value) []reflect.Value {
		args, err := plainArguments(name, inner.Type(), args)
		err = cmp.Or(err, b.step())
		if err != nil {
			panic(err)
		}
		if !multiplies(name) || isSmallEnough(args) {
			if results := inner.Call(args); fits(results[0].Interface()) {
				return results
			}
		}
		panic(tooLarge(name))
	}).Interface()
}

// multiplies reports whether a function takes a count, and so can run out of memory in a single call.
func multiplies(name string) bool {
	switch name {
	case "indent", "sprig_indent", "sprig_nindent", "sprig_repeat", "sprig_seq", "sprig_until", "sprig_untilStep",
		"sprig_randAlpha", "sprig_randAlphaNum", "sprig_randAscii", "sprig_randBytes", "sprig_randNumeric":
		return true
	default:
		return false
	}
}

// isSmallEnough reports whether the largest count among the arguments, times the longest text, is within reason.
func isSmallEnough(args []reflect.Value) bool {
	const slack = 4 // an indent is repeated for each line, not for each byte
	var count, length float64
	for _, arg := range args {
		switch arg.Kind() {
		case reflect.Int:
			count = max(count, float64(arg.Int()), -float64(arg.Int()))
		case reflect.String:
			length = max(length, float64(arg.Len()))
		default:
		}
	}
	return count <= maxItems && count*length <= slack*maxBytes
}

// fits reports whether a value is within the limits. One that holds itself is not, and must never be printed:
// Go cannot recover from the overflow of the stack.
func fits(value any) bool {
	items := 0
	var walk func(value any, depth int) bool
	walk = func(value any, depth int) bool {
		var inner iter.Seq[any]
		switch value := value.(type) {
		case string:
			return len(value) <= maxBytes
		case []any:
			inner = slices.Values(value)
		case map[string]any:
			inner = maps.Values(value)
		case map[any]any:
			inner = maps.Values(value)
		default:
			return true
		}
		for item := range inner {
			items++
			if items > maxItems || depth == maxDepth || !walk(item, depth+1) {
				return false
			}
		}
		return true
	}
	return walk(value, 0)
}

func tooLarge(function string) error {
	return refusef("%s would make more than %d MB, %d items or %d levels", function, maxBytes>>20, maxItems, maxDepth)
}
