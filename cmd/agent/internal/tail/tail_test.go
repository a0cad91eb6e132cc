package tail

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// logText draws lines, some far longer than the first guess, the last perhaps unfinished.
func logText(t *rapid.T) string {
	var b strings.Builder
	for _, length := range rapid.SliceOf(rapid.SampledFrom([]int{0, 1, lineGuess - 1, lineGuess, 20 * lineGuess})).Draw(t, "lengths") {
		b.WriteString(strings.Repeat("x", length) + "\n")
	}
	return b.String() + rapid.SampledFrom([]string{"", "unfinished"}).Draw(t, "end")
}

func writeEnd(w io.Writer, text string, last int64) error {
	if last != Whole {
		text = text[max(len(text)-int(last), 0):]
	}
	_, err := io.WriteString(w, text)
	return err
}

func TestWindowGivesExactlyTheLastLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, count := logText(t), rapid.IntRange(0, 12).Draw(t, "count")
		source := func(_ context.Context, w io.Writer, last int64, _ bool) error {
			return writeEnd(w, text, last)
		}
		var got strings.Builder
		window := Window{Unit: LastLines, Count: int64(count), Follow: rapid.Bool().Draw(t, "follow"), direct: rapid.Bool().Draw(t, "direct")}
		if err := window.Copy(t.Context(), &got, source); err != nil {
			t.Fatal(err)
		}
		lines := slices.Collect(strings.Lines(text))
		if want := strings.Join(lines[max(len(lines)-count, 0):], ""); got.String() != want {
			t.Fatalf("got %d bytes, want %d", got.Len(), len(want))
		}
	})
}

func TestFollowingBeginsWithAWholeLineThoughTheLogGrows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, added := logText(t), logText(t)
		source := func(_ context.Context, w io.Writer, last int64, follow bool) error {
			if follow {
				text += added
			}
			return writeEnd(w, text, last)
		}
		var got strings.Builder
		window := Window{Unit: LastLines, Count: rapid.Int64Range(1, 12).Draw(t, "count"), Follow: true}
		if err := window.Copy(t.Context(), &got, source); err != nil {
			t.Fatal(err)
		}
		if got.Len() > 0 && !strings.HasSuffix("\n"+text, "\n"+got.String()) {
			t.Fatalf("the last %d bytes of %d begin within a line", got.Len(), len(text))
		}
	})
}

func TestLinesDoNotDependOnHowTheStreamIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := logText(t)
		var got, want []string
		lines := &lineWriter{emit: func(line Line) { got = append(got, line.Text) }}
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 3*lineGuess).Draw(t, "size")) {
			if _, err := lines.Write(piece); err != nil {
				t.Fatal(err)
			}
		}
		lines.flush()
		for line := range strings.Lines(text) {
			want = append(want, strings.TrimSuffix(line, "\n"))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %d lines, want %d", len(got), len(want))
		}
	})
}
