package model

import "strings"

// MaxWord is the length in bytes of the longest word.
const MaxWord = 128

// LabelMarks is the punctuation that the name of a namespace or a node pool may hold. A slash must never be among
// it, since that is what parts a namespace from the rest of a record's key.
const LabelMarks = "-_"

// IsWord reports whether a text is 1 to MaxWord ASCII letters, digits and given marks.
func IsWord(text, marks string) bool {
	return text != "" && len(text) <= MaxWord && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(marks, r)
	})
}
