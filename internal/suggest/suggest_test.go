package suggest

import (
	"slices"
	"testing"
)

func TestHint(t *testing.T) {
	valid := slices.Values([]string{"start", "status", "service", "web", "evals"})
	for given, want := range map[string]string{
		"stauts": `; did you mean "status"?`, "wbe": `; did you mean "web"?`, "Servce": `; did you mean "service"?`,
		"server": "", "bogus": "", "": "",
	} {
		if got := Hint(given, valid); got != want {
			t.Errorf("%q: got %q, want %q", given, got, want)
		}
	}
}
