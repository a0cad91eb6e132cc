package remote

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestEscape(t *testing.T) {
	for _, c := range []struct {
		typed, passed string
		err           error
	}{
		{"ls ~.\r", "ls ~.\r", nil},
		{"~/bin/x\r~", "~/bin/x\r~", nil},
		{"~~.", "~.", nil},
		{"~.rest", "", errHungUp},
		{"ls\r~.rest", "ls\r", errHungUp},
	} {
		for _, keys := range []io.Reader{strings.NewReader(c.typed), iotest.OneByteReader(strings.NewReader(c.typed))} {
			passed, err := io.ReadAll(newEscapeReader(keys, '~'))
			if string(passed) != c.passed || !errors.Is(err, c.err) {
				t.Errorf("%q: passed %q with %v, want %q with %v", c.typed, passed, err, c.passed, c.err)
			}
		}
	}
}
