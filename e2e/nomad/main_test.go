// Package nomad_test gives the same input to Caravan and to a real Nomad, and compares what comes of it.
//
// All tests share one agent of each, so a test gives its jobs and variables names of its own. The agents start when
// the first test asks for them. That needs root, and nomad on the PATH.
//
// A test calls [observe] to do the same on both, and then [compare] for each case, under a name such as
// "template: sockaddr". A case that differs fails. Fix it, or else name it in [knownDifferences], in the entry that
// gives its reason. That is the only list, and it is meant to stay short. Three things hold it to the truth:
//   - a listed case fails if it no longer differs;
//   - a run of the whole package fails if a listed case was never compared;
//   - TestTheDocsShowTheKnownDifferences fails unless docs/guides/from-nomad.md has the same table, and prints that table.
package nomad_test

import (
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"caravan/e2e/harness"
	"caravan/internal/lab"
	"caravan/internal/rig"
)

// shared is what the tests have in common.
var shared struct {
	start          sync.Once
	nomad, caravan *product
	err            error

	compared sync.Map // has the name of each case
}

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores. -parallel still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	code := harness.Main(m)
	if shared.nomad == nil {
		os.Exit(code)
	}
	if stale := neverCompared(); code == 0 && ranEveryTest() && len(stale) > 0 {
		fmt.Printf("FAIL: knownDifferences lists cases that no test compares: %q\n", stale)
		code = 1
	}
	for _, p := range []*product{shared.nomad, shared.caravan} {
		if err := p.remove(code != 0); err != nil {
			fmt.Printf("FAIL: removing %s: %v\n", p.name, err)
			code = 1
		}
	}
	os.Exit(code)
}

func ranEveryTest() bool {
	return flag.Lookup("test.run").Value.String() == "" && flag.Lookup("test.skip").Value.String() == ""
}

// both returns the two agents, ready for jobs.
func both(t *testing.T) (nomad, caravan *product) {
	t.Helper()
	if testing.Short() {
		t.Skip("it starts a real Nomad")
	}
	rig.NeedRoot(t)
	for _, program := range lab.Programs() {
		rig.NeedProgram(t, program)
	}
	nomadBinary, caravanBinary := rig.NeedProgram(t, "nomad"), harness.Binary(t)
	shared.start.Do(func() {
		shared.nomad, shared.caravan = &product{name: "nomad", binary: nomadBinary}, &product{name: "caravan", binary: caravanBinary}
		if shared.err = shared.nomad.startNomad(); shared.err == nil {
			shared.err = shared.caravan.startCaravan()
		}
	})
	harness.Must(t, shared.err)
	return shared.nomad, shared.caravan
}

// observe calls look for both products at once, each in a subtest, and returns what it saw of each.
func observe[T any](t *testing.T, look func(t *testing.T, p *product) T) (onNomad, onCaravan T) {
	t.Helper()
	nomad, caravan := both(t)
	var looking sync.WaitGroup
	looking.Go(func() { t.Run(nomad.name, func(t *testing.T) { onNomad = look(t, nomad) }) })
	looking.Go(func() { t.Run(caravan.name, func(t *testing.T) { onCaravan = look(t, caravan) }) })
	looking.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return onNomad, onCaravan
}
