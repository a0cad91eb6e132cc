// Package transcript tests a state machine against text files, so that a change of behaviour is reviewed as a diff.
//
// A transcript holds cases, each of which starts with "== title". Its other lines are commands, comments that start
// with "#" and, indented, what the machine did. `go test -update` writes the last anew.
package transcript

import (
	"flag"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// Run plays each file in testdata, and compares it with what play returns.
func Run(t *testing.T, play func(t *testing.T, script string) string) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts in testdata: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
				t.Errorf("the machine decides otherwise (-transcript +now):\n%s", diff)
			}
		})
	}
}

// Commands yields the words of each command and title in a script. It copies every line that is not indented to out.
func Commands(script string, out io.StringWriter) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(script) {
			if strings.HasPrefix(line, " ") {
				continue
			}
			_, _ = out.WriteString(line) // a line that is lost shows in the diff
			if words := strings.Fields(line); len(words) > 0 && words[0] != "#" && !yield(words) {
				return
			}
		}
	}
}
