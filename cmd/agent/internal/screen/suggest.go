package screen

import (
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

// DidYouMean returns a question that names the known word nearest to a mistyped one, ready to be appended to an
// error. It returns nothing if no word is near.
func DidYouMean(typed string, known []string) string {
	// Swapping two letters, the commonest slip, is two edits; a word of two letters is that far from any other.
	best, limit := "", min(len(typed)-1, max(2, len(typed)/3))
	for _, word := range known {
		if distance := levenshtein.Distance(strings.ToLower(typed), strings.ToLower(word), nil); distance <= limit {
			best, limit = word, distance-1
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
