package expr

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"
)

func TestJSONDepthIgnoresText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var value any = rapid.StringMatching(`[\[\]{}"\\a]*`).Draw(t, "text")
		depth := rapid.IntRange(0, 5).Draw(t, "depth")
		for range depth {
			value = []any{"]", value}
		}
		if text, _ := json.Marshal(value); JSONDepth(text) != depth {
			t.Fatalf("%s nests %d deep, not %d", text, depth, JSONDepth(text))
		}
	})
}
