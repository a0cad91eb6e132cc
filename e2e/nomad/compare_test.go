package nomad_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

// compare fails a case whose results differ, unless it is a known difference, which fails if they do not.
func compare[T comparable](t *testing.T, name string, onNomad, onCaravan T) {
	t.Helper()
	shared.compared.Store(name, true)
	known := slices.ContainsFunc(knownDifferences(), func(d difference) bool { return slices.Contains(d.cases, name) })
	switch {
	case known && onNomad == onCaravan:
		t.Errorf("%s no longer differs, so take it out of knownDifferences. Both give %#v", name, onNomad)
	case !known && onNomad != onCaravan:
		t.Errorf("%s\n  Nomad:   %#v\n  Caravan: %#v", name, onNomad, onCaravan)
	}
}

func neverCompared() (cases []string) {
	for _, d := range knownDifferences() {
		for _, name := range d.cases {
			if _, compared := shared.compared.Load(name); !compared {
				cases = append(cases, name)
			}
		}
	}
	return cases
}

func TestTheDocsShowTheKnownDifferences(t *testing.T) {
	var table strings.Builder
	table.WriteString("| in Nomad | in Caravan | why |\n|---|---|---|\n")
	for _, d := range knownDifferences() {
		if d.reason == "" || len(d.cases) == 0 {
			t.Errorf("the difference %q needs a reason, and a case that shows it", d.caravan)
		}
		fmt.Fprintf(&table, "| %s | %s | %s |\n", d.nomad, d.caravan, d.reason)
	}
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "guides", "from-nomad.md"))
	harness.Must(t, err)
	if !strings.Contains(string(page), "\n\n"+table.String()+"\n") {
		t.Errorf("docs/guides/from-nomad.md must have this table:\n\n%s", &table)
	}
}

func TestTCPWithoutAToken(t *testing.T) {
	t.Parallel()
	onNomad, onCaravan := observe(t, func(t *testing.T, p *product) int {
		client := http.Client{Transport: &http.Transport{DialContext: p.host.DialContext, DisableKeepAlives: true}}
		address := map[string]string{"nomad": p.address, "caravan": "http://127.0.0.1:4646"}[p.name]
		response, err := client.Get(address + "/v1/jobs")
		harness.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	})
	compare(t, "api: TCP without a token", onNomad, onCaravan)
}
