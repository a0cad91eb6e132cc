// Package guides_test follows each page of docs/guides from top to bottom, as its reader would, on real machines.
//
// What a fenced block is for shows on the page itself:
//   - one after the words "Save this as `NAME`:" is saved;
//   - one marked sh is run, and each of its commands must succeed;
//   - one marked output holds lines that the commands before it must print;
//   - any other has to be taken and checked by the page's test.
//
// A page's test says on which machine each section is followed. It also does what the page asks for in words, such as
// setting a variable or losing a machine. A block that is left over fails it, and so does a page without a test.
// With -v, it prints each block and its real output.
package guides_test

import (
	"flag"
	"os"
	"testing"

	"caravan/e2e/harness"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores. -parallel still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	os.Exit(harness.Main(m))
}

func TestGuides(t *testing.T) {
	tests := map[string]func(*testing.T, *page){
		"alerts.md":     alerts,
		"ci.md":         ci,
		"database.md":   runningADatabase,
		"disaster.md":   disaster,
		"first-job.md":  firstJob,
		"from-nomad.md": fromNomad,
		"secrets.md":    secrets,
	}
	files, err := os.ReadDir(folder(t))
	harness.Must(t, err)
	for _, file := range files {
		if tests[file.Name()] == nil {
			t.Errorf("no test follows %s", file.Name())
		}
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := open(t, name)
			test(t, p)
			for _, left := range p.rest {
				t.Errorf("%s: the test did not come to this block", p.at(left))
			}
		})
	}
}
