package logtimes

import (
	"math"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func noon() time.Time { return time.Unix(1_800_000_000, 0) }

func TestTimesAreAtMostAStepEarlyAndMarksAreFew(outer *testing.T) {
	dir := outer.TempDir()
	rapid.Check(outer, func(t *rapid.T) {
		pauses := rapid.SliceOfN(rapid.SampledFrom([]time.Duration{0, time.Millisecond, 4 * time.Millisecond, 20 * time.Millisecond}), 1, 40).Draw(t, "pauses")
		var recorder Recorder
		var written []time.Time // one byte at a time
		now := noon()
		for offset := range int64(400) {
			now = now.Add(pauses[int(offset)%len(pauses)])
			if recorder.Due(offset, now) {
				recorder.Mark(dir, "log", offset, now)
			}
			written = append(written, now)
		}
		index := Read(dir, "log", time.Time{})
		for offset, want := range written {
			if got, _ := index.At(int64(offset)); got.After(want) || want.Sub(got) > step {
				t.Fatalf("byte %d arrived at %v, not at %v", offset, want, got)
			}
		}
		if most := burst + int(now.Sub(noon())/step); len(index.marks) > most {
			t.Fatalf("%d marks, where %d were earned", len(index.marks), most)
		}
	})
}

func TestIndexOutlivesAPowerCut(t *testing.T) {
	dir := t.TempDir()
	var recorder Recorder
	for i := range int64(3) {
		recorder.Mark(dir, "log", 10*i, noon().Add(time.Duration(i)*time.Second))
	}
	// The index ends in zeros and half a mark, and the log has lost all but 5 bytes.
	if err := os.Truncate(path(dir, "log"), 4*markSize+3); err != nil {
		t.Fatal(err)
	}
	later := noon().Add(time.Hour)
	recorder.Mark(dir, "log", 5, later)
	index := Read(dir, "log", time.Time{})
	first, end := index.At(0)
	if last, _ := index.At(25); !first.Equal(noon()) || end != 5 || !last.Equal(later) || index.Offset(noon().Add(time.Second)) != 5 {
		t.Errorf("the marks are %v", index.marks)
	}
}

func TestFileWithoutAnIndexHasItsOwnTime(t *testing.T) {
	index := Read(t.TempDir(), "log", noon())
	if index.Offset(noon()) != 0 || index.Offset(noon().Add(time.Second)) != math.MaxInt64 {
		t.Error("it does not count as written when it was modified")
	}
}
