package allocdir

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/drivers/logs"
	"caravan/drivers/logtimes"
)

func second(n int) time.Time { return time.Unix(1_800_000_000+int64(n), 0) }

// writeTimedLog writes numbered lines into three files, some bytes each second. It returns when each byte arrived.
func writeTimedLog(t *rapid.T, d Dir) (text string, arrived []int) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	check(os.MkdirAll(filepath.Join(d.path, logsDir), 0o755))
	var recorder logtimes.Recorder
	now := 0
	for number := range 3 {
		name, content := fmt.Sprint("web.stdout.", number), ""
		for line := range rapid.IntRange(1, 5).Draw(t, "lines") {
			content += fmt.Sprintf("line %d.%d\n", number, line)
		}
		for offset, size := 0, rapid.IntRange(3, 20).Draw(t, "size"); offset < len(content); offset++ {
			if offset%size == 0 {
				now++
				recorder.Mark(d.path, name, int64(offset), second(now))
			}
			arrived = append(arrived, now)
		}
		check(os.WriteFile(filepath.Join(d.path, logsDir, name), []byte(content), 0o644))
		text += content
	}
	return text, arrived
}

func TestPeriodKeepsTheLinesThatBeganInIt(outer *testing.T) {
	d := NewTree(outer.TempDir()).Dir("a")
	rapid.Check(outer, func(t *rapid.T) {
		text, arrived := writeTimedLog(t, d)
		since, until := rapid.IntRange(0, 20).Draw(t, "since"), rapid.IntRange(0, 50).Draw(t, "until")
		var want string
		var times []int
		for line := range strings.Lines(text) {
			if at := strings.Index(text, line); arrived[at] >= since && arrived[at] < until {
				want, times = want+line, append(times, arrived[at:at+len(line)]...)
			}
		}
		last := rapid.IntRange(0, 200).Draw(t, "last")
		want, times = want[max(len(want)-last, 0):], times[max(len(times)-last, 0):]

		tail, err := d.Logs(t.Context(), "web", logs.Stdout, Span{Since: second(since), Until: second(until), FromEnd: true, Offset: int64(last)})
		if err != nil {
			t.Fatal(err)
		}
		defer tail.Close()
		got := ""
		for buffer := make([]byte, 16); err == nil; {
			var n int
			n, err = tail.Read(buffer)
			for piece := range tail.Pieces(buffer[:n]) {
				if len(got) >= len(times) || !piece.Arrived.Equal(second(times[len(got)])) {
					t.Fatalf("after %q of %q comes %q at %v", got, want, piece.Data, piece.Arrived)
				}
				got += string(piece.Data)
			}
		}
		if got != want || err != io.EOF { //nolint:errorlint // A reader returns it bare.
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}
