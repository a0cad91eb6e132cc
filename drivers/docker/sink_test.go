package docker

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/drivers"
	"caravan/drivers/logs"
	"caravan/model"
)

// Reads of a stream break off anywhere, and so does the driver. The files must still end as the stream does.
func TestSinkCopiesEachByteOnce(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(base, "")
		if err != nil || os.MkdirAll(filepath.Join(dir, logs.Dir), 0o755) != nil {
			t.Fatal("cannot make folders")
		}
		defer os.RemoveAll(dir)
		r := record{
			ID: drivers.TaskID{Name: "main"}, Container: "c", AllocDir: dir,
			Logs: model.Logs{MaxFiles: rapid.SampledFrom([]int{1, 99}).Draw(t, "files"), MaxFileSizeMB: 1},
		}
		var times []time.Time
		var texts [][]byte
		now := time.Unix(1e9, 0)
		for i := range rapid.IntRange(1, 20).Draw(t, "messages") {
			now = now.Add(time.Duration(rapid.IntRange(0, 1).Draw(t, "tick")))
			size := rapid.SampledFrom([]int{0, 10, 100_000, 200_000}).Draw(t, "size")
			if i == 0 {
				size = 0 // a repeat is told by a first message that is a whole line
			}
			times, texts = append(times, now), append(texts, fmt.Appendf(bytes.Repeat([]byte{'a' + byte(i)}, size), "%d\n", i))
		}

		s := newSink(dir, r, logs.Stdout)
		for _, end := range append(rapid.SliceOfN(rapid.IntRange(0, len(texts)), 0, 5).Draw(t, "breaks"), len(texts)) {
			switch rapid.SampledFrom([]string{"crash", "reconnect", "repeat"}).Draw(t, "break") {
			case "crash":
				s.close()
				s = newSink(dir, r, logs.Stdout)
				s.rewind()
			case "reconnect":
				s.rewind()
			}
			for i := range end {
				if _, err := s.Write(append([]byte(times[i].Format(time.RFC3339Nano)+" "), texts[i]...)); err != nil {
					t.Fatal(err)
				}
			}
		}
		s.close()

		got := allOutput(dir, logs.Stdout)
		want := bytes.Join(texts, nil)
		if len(got) == 0 || !bytes.HasSuffix(want, got) || r.Logs.MaxFiles > 1 && len(got) != len(want) {
			t.Fatalf("the files hold %d bytes that are not the end of the %d printed", len(got), len(want))
		}
	})
}
