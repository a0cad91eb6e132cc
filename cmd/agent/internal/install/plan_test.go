package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// snapshot describes everything in a folder, by its name.
func snapshot(t *rapid.T, dir string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.ReadFile(filepath.Join(dir, name))
		found[name] = fmt.Sprintf("%s %s", info.Mode(), content)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestAPlanHappensWhollyOrNotAtAll(t *testing.T) {
	top := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(top, "")
		if err != nil {
			t.Fatal(err)
		}
		content := rapid.SampledFrom([]string{"", "old", "new"}) // "" stands for no file
		steps := dataFolder(filepath.Join(dir, "lib/data"))
		want := map[string]string{"lib": "drwxr-xr-x ", "lib/data": "drwx--x--x "}
		for _, name := range []string{"a", "b", "c"} {
			path := filepath.Join(dir, name)
			if text := content.Draw(t, "before"); text != "" {
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if text := content.Draw(t, "after"); text == "" {
				steps = append(steps, removal(path)...)
			} else {
				steps, want[name] = append(steps, file(path, []byte(text), 0o600)...), "-rw------- "+text
			}
		}
		var broken error
		if rapid.Bool().Draw(t, "fails") {
			broken, want = errors.New("broken"), snapshot(t, dir)
			failure := step{what: "Fail", do: func(context.Context) error { return broken }}
			steps = slices.Insert(steps, rapid.IntRange(0, len(steps)).Draw(t, "at"), failure)
		}
		if err := steps.run(t.Context(), func(string) {}); !errors.Is(err, broken) {
			t.Fatalf("got the error %v, want %v", err, broken)
		}
		if diff := cmp.Diff(want, snapshot(t, dir)); diff != "" {
			t.Fatal(diff)
		}
	})
}
