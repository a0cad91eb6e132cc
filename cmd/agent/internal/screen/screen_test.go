package screen

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// hostile draws text that is rich in control characters and broken UTF-8.
func hostile() *rapid.Generator[string] {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\x1b[2J", "\r", "\n", "\t", "\x7f", "\u009b", "\x9b", "\u202e", "\u2028"}))
	return rapid.Custom(func(t *rapid.T) string { return strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "") })
}

func TestNoValueCanControlTheTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := hostile().Draw(t, "text")
		var out strings.Builder
		s := New(&out, false)
		s.Printf("%s %v %v %s\n", text, errors.New(text), []string{text}, Red.Paint(text))
		s.Table().Row(text, "x").Field(text, "x").Print()
		if lines := strings.Count(out.String(), "\n"); lines != 3 {
			t.Fatalf("%d lines, want 3: %q", lines, &out)
		}
		if rest := strings.ReplaceAll(out.String(), "\n", ""); !utf8.ValidString(rest) || strings.ContainsFunc(rest, controls) {
			t.Fatalf("a control character got through: %q", rest)
		}
	})
}

func TestJSONIsSafeAndExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.ToValidUTF8(hostile().Draw(t, "text"), "")
		var out strings.Builder
		var back string
		if err := errors.Join(New(&out, true).JSON(text), json.Unmarshal([]byte(out.String()), &back)); err != nil || back != text {
			t.Fatalf("%q came back as %q: %v", text, back, err)
		}
		if strings.ContainsFunc(strings.TrimSuffix(out.String(), "\n"), controls) {
			t.Fatalf("a control character got through: %q", &out)
		}
	})
}

func TestProseKeepsItsLayout(t *testing.T) {
	var out strings.Builder
	New(&out, false).Printf("%s", Prose("a\tb\nçà\r\x1b"))
	if want := "a\tb\nçà\\r\\x1b"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestTableAlignsDespiteColourAndDropsEmptyColumns(t *testing.T) {
	var out strings.Builder
	New(&out, true).Table("Name", "Unused", "State", "Note").
		Row("né", "", State("running"), "fine").
		Row("longer", "", "x", "").
		Print()
	want := "\x1b[2mName\x1b[0m    \x1b[2mState\x1b[0m    \x1b[2mNote\x1b[0m\n" +
		"né      \x1b[32mrunning\x1b[0m  fine\n" +
		"longer  x\n"
	if out.String() != want {
		t.Errorf("got\n%q, want\n%q", &out, want)
	}
}

func TestWords(t *testing.T) {
	for _, c := range [][2]string{
		{Span(90 * time.Second), "1m30s"},
		{Span(50 * time.Hour), "2d2h"},
		{Span(-time.Second), "0s"},
		{Ago(time.Unix(0, 0)), ""},
		{Bytes(int64(1023)), "1023 B"},
		{Bytes(int64(1536)), "1.5 KiB"},
		{Bytes(uint64(1<<64 - 1)), "16 EiB"},
		{Megabytes(2048), "2 GiB"},
		{ShellWord("web/a-1.hcl"), "web/a-1.hcl"},
		{ShellWord("it's $(x)"), `'it'\''s $(x)'`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestWidthCountsColumns(t *testing.T) {
	for text, want := range map[string]int{"web": 3, "café": 4, "cafe\u0301": 4, "日本語": 6} {
		if got := Width(text); got != want {
			t.Errorf("%q takes %d columns, want %d", text, got, want)
		}
	}
}
