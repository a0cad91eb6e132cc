package durable

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAFailureLeavesTheFileAsItWas(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "backup")
	if size, err := Replace(path, strings.NewReader("whole"), 0o640); size != 5 || err != nil {
		t.Fatalf("got %d, %v", size, err)
	}
	cutShort := io.MultiReader(strings.NewReader("part"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := Replace(path, cutShort, 0o600); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}

	content, readErr := os.ReadFile(path)
	info, statErr := os.Stat(path)
	entries, listErr := os.ReadDir(dir)
	if err := errors.Join(readErr, statErr, listErr); err != nil {
		t.Fatal(err)
	}
	if string(content) != "whole" || info.Mode() != 0o640 || len(entries) != 1 {
		t.Errorf("the file holds %q with mode %v, and its folder %v", content, info.Mode(), entries)
	}
}
