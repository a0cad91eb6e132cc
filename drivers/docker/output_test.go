package docker

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/model"
)

// allOutput returns all the log files of one stream of the task "main".
func allOutput(allocDir string, stream logs.Stream) (all []byte) {
	for _, index := range slices.Sorted(maps.Keys(logs.NewWriter(allocDir, "main", stream, model.Logs{}).Sizes())) {
		data, _ := os.ReadFile(filepath.Join(allocDir, logs.Dir, fmt.Sprint("main.", stream, ".", index)))
		all = append(all, data...)
	}
	return all
}

func TestAFloodIsKeptWholeAcrossRestarts(t *testing.T) {
	const lines, width = 60_000, 1000 // which fills several of the engine's files
	n := newNode(t, NodeConfig{})
	task := n.task(fmt.Sprintf("seq %d | sed 's/$/ %s/'; echo end >&2", lines, strings.Repeat("x", width)), nil)
	task.Spec.Logs = model.Logs{MaxFiles: 10, MaxFileSizeMB: 10}
	task.Start()
	for range 3 {
		n.Restart()
	}
	run, err := n.Driver.Wait(drivertest.Context(t), task.Spec.ID)
	must(t, err)
	drivertest.Equal(t, "exit", *run.Exit, model.Exit{})
	var want []byte
	for i := range lines {
		want = fmt.Appendf(want, "%d %s\n", i+1, strings.Repeat("x", width))
	}
	got := allOutput(task.Spec.AllocDir, logs.Stdout)
	drivertest.Equal(t, fmt.Sprintf("%d bytes are the %d printed", len(got), len(want)), bytes.Equal(got, want), true)

	stream, err := n.engine.Client.ContainerLogs(t.Context(), containerName(task.Spec.ID), container.LogsOptions{ShowStderr: true})
	must(t, err)
	defer stream.Close()
	var shown strings.Builder
	_, err = stdcopy.StdCopy(io.Discard, &shown, stream)
	must(t, err)
	drivertest.Equal(t, "docker logs", shown.String(), "end\n")
}

// scriptedLog writes and rotates a log as the engine does, but at the moments that a test chooses.
type scriptedLog struct {
	rapid.TB
	dir     string
	entries uint64
}

func (l *scriptedLog) entry(stream logs.Stream, line string) []byte {
	l.entries++
	entry := protowire.AppendString(protowire.AppendTag(nil, fieldSource, protowire.BytesType), string(stream))
	entry = protowire.AppendVarint(protowire.AppendTag(entry, 2, protowire.VarintType), 1<<60+l.entries)
	entry = protowire.AppendString(protowire.AppendTag(entry, fieldLine, protowire.BytesType), line)
	length := binary.BigEndian.AppendUint32(nil, uint32(len(entry)))
	return slices.Concat(length, entry, length)
}

func (l *scriptedLog) append(data []byte) {
	file, err := os.OpenFile(filepath.Join(l.dir, engineLogFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		defer file.Close()
		_, err = file.Write(data)
	}
	if err != nil {
		l.Fatal(err)
	}
}

func (l *scriptedLog) rotate() {
	name := func(number int) string {
		return strings.TrimSuffix(filepath.Join(l.dir, fmt.Sprint(engineLogFile, ".", number)), ".0")
	}
	for number := engineLogFiles - 1; number > 0; number-- {
		_ = os.Rename(name(number-1), name(number)) // a young log has fewer files
	}
	l.append(nil)
}

// scriptedOutput returns an empty log, and a function that starts reading it as a new driver would.
func scriptedOutput(t rapid.TB, dir string) (*scriptedLog, func() *fileOutput) {
	d, err := New(dir, Options{}, slog.New(slog.DiscardHandler))
	if err != nil || os.MkdirAll(filepath.Join(dir, logs.Dir), 0o755) != nil {
		t.Fatal("cannot make folders")
	}
	r := record{ID: drivers.TaskID{Name: "main"}, Container: "c", AllocDir: dir, EngineLog: dir, Logs: model.Logs{MaxFiles: 99, MaxFileSizeMB: 1}}
	return &scriptedLog{TB: t, dir: dir}, func() *fileOutput { return d.newFileOutput(dir, r) }
}

func TestFileOutputCopiesEachByteOnce(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, _ := os.MkdirTemp(base, "")
		defer os.RemoveAll(dir)
		log, open := scriptedOutput(t, dir)
		o, want, rotations := open(), map[logs.Stream][]byte{}, 0
		read := func(ended bool) {
			if err := o.catchUp(t.Context(), ended); err != nil {
				t.Fatal(err)
			}
			rotations = 0
		}
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			stream := rapid.SampledFrom([]logs.Stream{logs.Stdout, logs.Stderr}).Draw(t, "stream")
			line := fmt.Sprint(log.entries, strings.Repeat("x", rapid.SampledFrom([]int{0, 10, 16000}).Draw(t, "width")))
			for range rapid.SampledFrom([]int{1, 20}).Draw(t, "lines") {
				log.append(log.entry(stream, line))
				want[stream] = append(want[stream], line+"\n"...)
			}
			entry := log.entry(stream, line)
			cut := rapid.IntRange(1, min(len(entry)-lengthSize, 20)).Draw(t, "cut")
			switch rapid.SampledFrom([]string{"read", "read in a write", "torn write", "crash", "rotate"}).Draw(t, "event") {
			case "read":
				read(false)
			case "read in a write":
				log.append(entry[:cut])
				read(false)
				log.append(entry[cut:])
				want[stream] = append(want[stream], line+"\n"...)
			case "torn write":
				log.append(entry[:cut])
			case "crash":
				o.close()
				o = open()
			case "rotate":
				log.rotate()
				rotations++
				if rotations == engineLogFiles-2 {
					read(false)
				}
			}
		}
		read(true)
		o.close()
		for stream, text := range want {
			if got := allOutput(dir, stream); !bytes.Equal(got, text) {
				t.Fatalf("%s holds %d bytes that are not the %d printed", stream, len(got), len(text))
			}
		}
	})
}

func TestOutputThatTheEngineDroppedIsMarked(t *testing.T) {
	dir := t.TempDir()
	log, open := scriptedOutput(t, dir)
	o := open()
	defer o.close()
	for i := range engineLogFiles + 2 {
		log.rotate()
		log.append(log.entry(logs.Stdout, fmt.Sprint(i)))
		if i == 0 {
			must(t, o.catchUp(t.Context(), false))
		}
	}
	must(t, o.catchUp(t.Context(), true))
	drivertest.Equal(t, "output", string(allOutput(dir, logs.Stdout)), "0\n"+gapNotice+"2\n3\n4\n5\n6\n7\n")
}
