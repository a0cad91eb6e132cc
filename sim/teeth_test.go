package sim_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"caravan/internal/rig"
)

// TestABrokenRuleIsCaught builds the simulation over a copy of the product that has one rule taken out, and plays
// seeds until the promise that rests on the rule is seen to break.
func TestABrokenRuleIsCaught(t *testing.T) {
	if !*teeth {
		t.Skip("it compiles much of the product for each rule; ask for it with -teeth")
	}
	for _, rule := range []struct{ name, file, sound, broken, promise string }{
		{
			"the term check", "agent/admission/review.go",
			"held != nil && held.Term == a.Term", "held != nil",
			"a node refuses an earlier term",
		},
		{
			"the claim", "cluster/majority.go",
			"counts) > len(roster)\n", "counts) > len(roster) || true\n",
			"is replaced only by a majority",
		},
		{
			"the cause before the signal", "alloc/runner.go",
			"signals := r.killer.dueSignals()\n\tr.note.save()\n", "signals := r.killer.dueSignals()\n",
			"a kill is not a failure",
		},
		{
			"the home on a silent node", "model/copy.go",
			"range node.Copies {", "range node.Copies {\nif node.Liveness == Unreachable {\ncontinue\n}",
			"no index starts without its data",
		},
		{
			"the copy that nothing uses", "gc/copies.go",
			"default:\n\t\treturn false, from", "default:\n\t\treturn len(c.Users) > 0, from",
			"no only copy is deleted",
		},
		{
			"the stop without a majority", "scheduler/shared.go",
			"c.OverHalf.Add(stopSharedAfter)", "c.OverHalf.Add(time.Hour)",
			"storage never has two writers",
		},
	} {
		t.Run(rule.name, func(t *testing.T) {
			binary := buildWith(t, rule.file, rule.sound, rule.broken)
			const mostSeeds = 2000
			err := playApart(t, binary, 1, mostSeeds)
			if err == nil || !strings.Contains(err.Error(), rule.promise) {
				t.Fatalf("no seed up to %d broke the promise that %s: %v", mostSeeds, rule.promise, err)
			}
			t.Log(strings.Join(strings.SplitN(err.Error(), "\n", 5)[:4], "\n"))
		})
	}
}

// buildWith returns this package's test binary, built as if some text in a file of the product were another.
func buildWith(t *testing.T, file, sound, broken string) string {
	original, err := filepath.Abs(filepath.Join("..", file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if err != nil || strings.Count(string(source), sound) != 1 {
		t.Fatalf("%s no longer has %q exactly once: %v", file, sound, err)
	}
	dir := t.TempDir()
	patched, overlay, binary := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sim.test")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: patched}})
	if err != nil {
		t.Fatal(err)
	}
	for path, content := range map[string]string{patched: strings.Replace(string(source), sound, broken, 1), overlay: string(replacements)} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	build := exec.CommandContext(t.Context(), rig.NeedProgram(t, "go"), "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return binary
}
