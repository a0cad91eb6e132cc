package text_test

import (
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"caravan/internal/text"
	"caravan/internal/text/texttest"
)

func TestATextIsTheSameHoweverItWasSaved(t *testing.T) {
	letters := rapid.SampledFrom([]string{"a", " ", "\t", "\n", "ä", "€", "\ufffd", "🚚", strings.Repeat("é", 5000)})
	rapid.Check(t, func(t *rapid.T) {
		want := strings.Join(rapid.SliceOf(letters).Draw(t, "text"), "")
		for form, file := range texttest.Saved(want) {
			if got, err := text.Decode("f", file); err != nil || string(got) != want {
				t.Fatalf("%s gives %q, %v", form, got, err)
			}
		}
	})
}

func TestWhatIsNotTextIsRefusedWithItsLine(t *testing.T) {
	latin1 := string(texttest.Latin1("pässword\n"))
	for name, bad := range map[string]struct {
		file string
		line int
	}{
		"Latin-1":                 {"a\r\nb\n" + latin1, 3},
		"Latin-1 after a mark":    {"\ufeffa\n" + latin1, 2},
		"Latin-1 far down":        {strings.Repeat("a line\n", 9999) + latin1, 10000},
		"half a character":        {"a\n\xc3", 2},
		"UTF-16 without its mark": {"a\x00\n\x00", 1},
		"UTF-32":                  {"\xff\xfe\x00\x00a\x00\x00\x00", 1},
	} {
		_, err := text.Decode("f", []byte(bad.file))
		if where, ok := errors.AsType[*text.Error](err); !ok || where.Line != bad.line {
			t.Errorf("%s: got %v, want an error on line %d", name, err, bad.line)
		}
	}
}
