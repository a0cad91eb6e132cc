package alloc

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"caravan/model"
)

// succeed gives the alloc a predecessor with some data, which ends after a minute.
func (w *world) succeed(node model.NodeID, disk model.EphemeralDisk) {
	previous := newAlloc(model.Service, w.group.Tasks...)
	previous.Node, w.alloc.Previous, w.group.Disk = node, previous.ID, disk
	dir := NewNode(w.config).Dir(previous.ID)
	_, err := dir.Make(w.group.Tasks)
	w.must(err)
	w.must(os.WriteFile(filepath.Join(dir.Path(), "alloc/data/db"), []byte("rows"), 0o600))
	w.host.previous = func(ctx context.Context) (*model.Alloc, error) {
		select {
		case <-time.After(time.Until(w.began.Add(time.Minute))):
			return previous, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	tries := 0
	w.host.fetch = func() (io.ReadCloser, error) {
		var stream bytes.Buffer
		err := dir.Export(&stream, w.group.Tasks)
		tries++
		if tries == 1 {
			stream.Truncate(1024)
		}
		return io.NopCloser(&stream), err
	}
}

func TestSuccessorGetsTheData(t *testing.T) {
	for node, start := range map[model.NodeID]string{"here": "1m0s", "there": "1m0.05s"} {
		simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
			w.succeed(node, model.EphemeralDisk{Sticky: true, Migrate: true})
			w.run()
			w.pass(30 * second)
			w.crash()
			w.run()
			equal(w.t, "holds the data while waiting", w.report().HoldsData(), false)
			w.pass(time.Minute)
			w.expect(start + " start main")
			equal(w.t, "the data", w.file("alloc/data/db"), "rows")
		})
	}
}

func TestDataIsTakenOnlyOnce(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.succeed("there", model.EphemeralDisk{Migrate: true})
		w.script("main", act{pulls: time.Hour})
		w.run()
		w.pass(2 * time.Minute)
		w.crash()
		w.host.fetch = nil
		w.run()
		equal(w.t, "holds the data before it has begun", w.report().HoldsData(), true)
		equal(w.t, "the data", w.file("alloc/data/db"), "rows")
	})
}

func TestStickyDataStaysOnItsNode(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.succeed("there", model.EphemeralDisk{Sticky: true})
		w.host.fetch = nil
		w.run()
		w.pass(time.Hour)
		w.expect("1m0s start main")
	})
}

func TestSuccessorStartsWithoutDataThatCannotBeHad(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.succeed("there", model.EphemeralDisk{Migrate: true})
		w.host.fetch = func() (io.ReadCloser, error) { return nil, io.ErrClosedPipe }
		w.run()
		w.pass(time.Hour)
		w.expectEvents("main", EventTaskSetup, EventTaskSetup, EventTaskSetup, EventStarted)
	})
}

func TestStopWhileWaitingForData(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.succeed("here", model.EphemeralDisk{Sticky: true})
		w.run()
		w.order(model.CauseReplaced)
		w.expect("0s ended: replaced")
		equal(w.t, "holds the data", w.report().HoldsData(), false)
	})
}
