package expr

import (
	"bytes"
	"iter"
)

// IsJSON reports whether a source is JSON rather than HCL, which cannot begin with a brace.
func IsJSON(source []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(source), []byte("{")) }

// JSONDepth returns how deeply a JSON text nests, without parsing it.
func JSONDepth(source []byte) (deepest int) {
	depth := 0
	for mark := range punctuation(source) {
		switch mark {
		case '[', '{':
			depth++
			deepest = max(deepest, depth)
		case ']', '}':
			depth = max(depth-1, 0)
		}
	}
	return deepest
}

// JSONItems returns how many objects and elements of lists a JSON text has, without parsing it. Each of them can
// be as little as two bytes, and have a decoder allocate a whole struct. An empty list counts as one element.
func JSONItems(source []byte) (items int) {
	open := []byte{0} // the brackets around this point, after one that stands for the text as a whole
	for mark := range punctuation(source) {
		inList := open[len(open)-1] == '['
		if mark == '[' || mark == ',' && inList || mark == '{' && !inList {
			items++
		}
		switch mark {
		case '[', '{':
			open = append(open, mark)
		case ']', '}':
			open = open[:max(len(open)-1, 1)]
		}
	}
	return items
}

// punctuation yields the brackets and commas of a JSON text, but for those in its strings.
func punctuation(source []byte) iter.Seq[byte] {
	return func(yield func(byte) bool) {
		quoted := false
		for i := 0; i < len(source); i++ {
			switch c := source[i]; c {
			case '"':
				quoted = !quoted
			case '\\':
				if quoted {
					i++
				}
			case '[', '{', ']', '}', ',':
				if !quoted && !yield(c) {
					return
				}
			}
		}
	}
}
