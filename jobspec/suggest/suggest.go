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

// Hint returns what prints as a clause such as `; did you mean "count"?`, or as nothing if no valid name is
// close. It searches only when printed, so errors past the limit on their number cost nothing.
func Hint(given string, valid iter.Seq[string]) fmt.Stringer { return hint{given, valid} }

type hint struct {
	given string
	valid iter.Seq[string]
}

// String returns the clause.
func (h hint) String() string {
	given := h.given
	if len(given) > maxLength {
		return ""
	}
	best, least, seen := "", len(given)/2+1, 0
	for name := range h.valid {
		if seen++; seen > maxCandidates {
			return ""
		}
		if len(name) > maxLength {
			continue
		}
		distance := levenshtein.Distance(strings.ToLower(given), strings.ToLower(name), nil)
		if distance < least || distance == least && (best == "" || name < best) {
			best, least = name, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
