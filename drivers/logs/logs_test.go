package logs

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"caravan/internal/rig"
	"caravan/model"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newAlloc(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, Dir), 0o755))
	return dir
}

// files returns the contents of the log files, oldest first.
func files(t rapid.TB, alloc string) (all [][]byte) {
	entries, err := os.ReadDir(filepath.Join(alloc, Dir))
	must(t, err)
	for index := 0; len(all) < len(entries); index++ {
		if data, err := os.ReadFile(fmt.Sprintf("%s/%s/web.stdout.%d", alloc, Dir, index)); !os.IsNotExist(err) {
			must(t, err)
			all = append(all, data)
		}
	}
	return all
}

// attach returns the writing end of a FIFO that a running pump empties into w.
func attach(t *testing.T, w *Writer) (*os.File, *Pipe) {
	pump, err := NewPump()
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- pump.Run(ctx) }()
	path := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(path, 0o600))
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	pipe, err := pump.Attach(path, w)
	must(t, err)
	t.Cleanup(func() {
		fifo.Close()
		cancel()
		must(t, <-done)
	})
	return fifo, pipe
}

func TestFilesHoldTheNewestOutputAcrossRestarts(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		alloc, limits := newAlloc(outer), model.Logs{MaxFiles: rapid.IntRange(1, 4).Draw(t, "files")}
		const size = 3 * longestLine
		var w *Writer
		var written []byte
		for i, length := range rapid.SliceOfN(rapid.IntRange(0, 2*size), 1, 12).Draw(t, "lines") {
			if w == nil || rapid.Bool().Draw(t, "restart") {
				w = NewWriter(alloc, "web", Stdout, limits)
				w.maxSize = size
				defer w.Close()
			}
			line := append(bytes.Repeat([]byte{byte('a' + i)}, length), '\n')
			_, _ = w.Write(line)
			written = append(written, line...)
		}
		all := files(t, alloc)
		kept := bytes.Join(all, nil)
		if !bytes.HasSuffix(written, kept) || len(all) > limits.MaxFiles || len(all) < limits.MaxFiles && len(kept) < len(written) {
			t.Fatalf("%d files hold %d of %d bytes", len(all), len(kept), len(written))
		}
		for i, file := range all {
			if len(file) > size || i < len(all)-1 && len(file) < size-longestLine {
				t.Fatalf("file %d has %d bytes", i, len(file))
			}
		}
	})
}

func TestPumpKeepsEveryByteAndWholeLines(t *testing.T) {
	alloc := newAlloc(t)
	fifo, pipe := attach(t, NewWriter(alloc, "web", Stdout, model.Logs{MaxFiles: 10, MaxFileSizeMB: 1}))
	var written bytes.Buffer
	for i := range 5000 {
		line := fmt.Sprintln(i, strings.Repeat("x", i%2000))
		_, err := fifo.WriteString(line)
		must(t, err)
		written.WriteString(line)
	}
	pipe.Close()
	all := files(t, alloc)
	if !bytes.Equal(bytes.Join(all, nil), written.Bytes()) {
		t.Fatal("the files do not hold what was written")
	}
	for i, file := range all {
		if len(file) > 1<<20 || !bytes.HasSuffix(file, []byte("\n")) {
			t.Errorf("file %d has %d bytes and ends with %q", i, len(file), file[len(file)-1])
		}
	}
}

func TestQuietTaskMakesNoFile(t *testing.T) {
	alloc := newAlloc(t)
	_, pipe := attach(t, NewWriter(alloc, "web", Stdout, model.Logs{}))
	pipe.Close()
	if all := files(t, alloc); len(all) > 0 {
		t.Fatalf("there are %d files", len(all))
	}
}

func TestWhatATaskPlantsLeadsNowhere(t *testing.T) {
	for name, plant := range map[string]func(logs, outside string) error{
		"linked file":   func(logs, outside string) error { return os.Symlink(outside+"/file", logs+"/web.stdout.0") },
		"linked folder": func(logs, outside string) error { os.Remove(logs); return os.Symlink(outside, logs) },
		"FIFO":          func(logs, _ string) error { return syscall.Mkfifo(logs+"/web.stdout.0", 0o600) },
	} {
		alloc, outside := newAlloc(t), t.TempDir()
		must(t, plant(filepath.Join(alloc, Dir), outside))
		n, err := NewWriter(alloc, "web", Stdout, model.Logs{}).Write([]byte("hello"))
		if entries, _ := os.ReadDir(outside); n != 5 || err != nil || len(entries) > 0 {
			t.Errorf("%s: wrote %d, %v, and made %v outside", name, n, err, entries)
		}
	}
}

func TestTaskGoesOnWhenTheDiskIsFull(t *testing.T) {
	rig.NeedRoot(t)
	alloc := newAlloc(t)
	dir := filepath.Join(alloc, Dir)
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"))
	defer func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()
	fifo, pipe := attach(t, NewWriter(alloc, "web", Stdout, model.Logs{MaxFiles: 2, MaxFileSizeMB: 10}))
	_, err := fifo.Write(make([]byte, 4<<20))
	must(t, err)
	must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT, "size=8m"))
	_, err = fifo.WriteString("room again")
	must(t, err)
	pipe.Close()
	before, after, _ := bytes.Cut(files(t, alloc)[0], []byte("\n"))
	var dropped int
	_, err = fmt.Sscanf(string(after), "[caravan: %d bytes of output could not be stored]", &dropped)
	must(t, err)
	if kept := len(before) + bytes.Count(after, []byte{0}); kept+dropped != 4<<20 || !bytes.HasSuffix(after, []byte("room again")) {
		t.Fatalf("kept %d bytes, and owned up to dropping %d", kept, dropped)
	}
	if counted := Dropped(alloc, "web"); counted != int64(dropped) {
		t.Errorf("the log says that %d bytes were dropped, and the count %d", dropped, counted)
	}
}
