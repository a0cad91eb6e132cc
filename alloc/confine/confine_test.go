package confine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPathsStayInTheTasksFolders(t *testing.T) {
	task, outside := Task{t.TempDir(), "web"}, t.TempDir()
	for _, dir := range []string{"web/local", "alloc", "db/secrets"} {
		if err := os.MkdirAll(filepath.Join(task.AllocDir, dir), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for name, to := range map[string]string{"out": outside, "sibling": "../../db/secrets", "last": outside + "/file"} {
		if err := os.Symlink(to, task.AllocDir+"/web/local/"+name); err != nil {
			t.Fatal(err)
		}
	}
	for path, want := range map[string]string{
		"local/a/b":                    "web/local/a/b",
		"/secrets/env":                 "web/secrets/env",
		"/etc/app.conf":                "web/etc/app.conf",
		task.AllocDir + "/web/local/c": "web/local/c",
		"/alloc/d":                     "alloc/d",
		"../alloc/e":                   "alloc/e",
		task.AllocDir + "/alloc/f":     "alloc/f",
		"../db/secrets/g":              "",
		"local/../../../h":             "",
		"/alloc/../../i":               "",
		task.AllocDir + "/../j":        "",
		"local/out/k":                  "",
		"local/sibling/l":              "",
		"local/last":                   "",
		"local":                        "",
		task.AllocDir + "/db/local":    "",
	} {
		root, name, err := task.Open(path)
		if err == nil {
			err = Replace(root, name, strings.NewReader(path), 0o640, Owner{})
			root.Close()
		}
		got, _ := os.ReadFile(filepath.Join(task.AllocDir, want))
		if want == "" && err == nil || want != "" && string(got) != path {
			t.Errorf("%s: got error %v, want the file at %q", path, err, want)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("wrote %v outside", entries)
	}
}
