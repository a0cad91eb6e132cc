package expr

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/zclconf/go-cty/cty"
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

func TestALoopOverAMapPaysForEachElementOnce(t *testing.T) {
	all := map[string]cty.Value{}
	for i := range 2000 {
		all[fmt.Sprint("key", i)] = cty.StringVal("value")
	}
	e := NewSandbox()
	lookup, diags := e.ParseExpression("f", []byte("all[key]"))
	object := cty.ObjectVal(all)
	for key, want := range all {
		got, more := e.Value(lookup, e.Scope(map[string]cty.Value{"all": object, "key": cty.StringVal(key)}))
		diags = diags.Extend(more)
		if diags.HasErrors() || !got.RawEquals(want) {
			t.Fatal(diags, got)
		}
	}
}
