// Package suggest finds the valid name that a mistyped one was most likely meant to be.
package suggest

import (
	"fmt"
	"iter"
	"strings"

	"github.com/agext/levenshtein"
)

// Comparing costs the product of two lengths, so long names and long lists get no hint.
const (
	maxLength     = 64
	maxCandidates = 1000
)

// Lazy returns what prints as the [Hint]. It searches only when printed, so a dropped error costs nothing.
func Lazy(given string, valid iter.Seq[string]) fmt.Stringer { return lazy{given, valid} }

type lazy struct {
	given string
	valid iter.Seq[string]
}

// String returns the hint.
func (l lazy) String() string { return Hint(l.given, l.valid) }

// Hint returns a clause such as `; did you mean "count"?`, or nothing if no valid name is close.
func Hint(given string, valid iter.Seq[string]) string {
	if len(given) > maxLength {
		return ""
	}
	best, least, seen := "", (len(given)+2)/3, 0
	for name := range valid {
		seen++
		if seen > maxCandidates {
			return ""
		}
		if len(name) > maxLength {
			continue
		}
		distance := slips(strings.ToLower(given), strings.ToLower(name))
		if distance < least || distance == least && (best == "" || name < best) {
			best, least = name, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// slips is the edit distance, except that two neighbours typed in the wrong order are one slip and not two.
func slips(given, name string) int {
	for i := 0; len(given) == len(name) && i+1 < len(given); i++ {
		if given[i] != name[i] && given[i] == name[i+1] && given[i+1] == name[i] && given[:i] == name[:i] && given[i+2:] == name[i+2:] {
			return 1
		}
	}
	return levenshtein.Distance(given, name, nil)
}
