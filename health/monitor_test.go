package health

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"caravan/internal/bubble"
	"caravan/model"
)

type watched struct {
	*Monitor
	t       *testing.T
	host    atomic.Pointer[Sample]
	changes atomic.Int32
}

func watch(t *testing.T, test func(*watched)) {
	bubble.Test(t, func(t *testing.T) {
		w := &watched{t: t}
		w.host.Store(&Sample{})
		w.Monitor = NewMonitor("n", DefaultConfig(), func() Sample { return *w.host.Load() },
			func(*model.NodeHealth) { w.changes.Add(1) })
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _ = w.Run(ctx) }()
		synctest.Wait()
		test(w)
	})
}

func (w *watched) after(d time.Duration, want model.Pressure) {
	w.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := w.Health(); got.Pressure != want {
		w.t.Fatalf("got %+v, want %v", got, want)
	}
}

func TestFullDiskIsNoticedInTimeAndReportedOnce(t *testing.T) {
	watch(t, func(w *watched) {
		w.after(time.Hour, model.Calm)
		w.host.Store(new(diskAt(100).Sample))
		w.after(3*time.Second, model.Critical)
		w.host.Store(new(diskAt(98).Sample))
		w.after(time.Hour, model.Critical)
		w.host.Store(new(diskAt(10).Sample))
		w.after(7*time.Second, model.Calm)
		if got := w.changes.Load(); got != 2 {
			w.t.Errorf("%d changes, want 2", got)
		}
	})
}

func TestBacklogMakesBusyAfterItsDelay(t *testing.T) {
	watch(t, func(w *watched) {
		began := time.Now()
		time.Sleep(50 * time.Millisecond)
		w.GCBehind(began, 500)
		w.after(149*time.Millisecond, model.Calm)
		w.after(time.Millisecond, model.Busy)
		for left := 499; left >= 400; left-- {
			w.GCBehind(began, left)
			w.after(time.Millisecond, model.Busy)
		}
		w.after(time.Second, model.Busy)
		if changes, backlog := w.changes.Load(), w.Health().GCBacklog; changes != 2 || backlog != 400 {
			w.t.Errorf("%d changes and a backlog of %d, want 2 and 400", changes, backlog)
		}
		w.GCBehind(time.Time{}, 0)
		w.after(time.Second, model.Calm)
	})
}

func TestCommits(t *testing.T) {
	watch(t, func(w *watched) {
		w.Committed(2*time.Second, nil)
		w.after(0, model.Calm)
		w.Committed(2*time.Second, nil)
		w.after(0, model.Busy)
		w.Committed(0, errors.New("input/output error"))
		w.after(0, model.Critical)
		w.Committed(time.Millisecond, nil)
		w.after(12*time.Second, model.Calm)
	})
}

func TestSlowCommitsAreForgottenOnAnIdleNode(t *testing.T) {
	watch(t, func(w *watched) {
		w.Committed(2*time.Second, nil)
		w.Committed(2*time.Second, nil)
		w.after(commitMemory, model.Busy)
		w.after(15*time.Second, model.Calm)
		w.Committed(2*time.Second, nil) // which stores the news
		w.after(0, model.Calm)
	})
}

func TestThresholdsAndEventsApplyAtOnce(t *testing.T) {
	watch(t, func(w *watched) {
		w.Report(func(f *Facts) { f.QueuedStarts = 10 })
		w.after(time.Minute, model.Calm)
		config := DefaultConfig()
		config.QueuedStarts = 10
		w.Configure(config)
		w.after(time.Second, model.Busy)
		w.Event("Drain", "Drain complete")
		w.after(0, model.Busy)
		if events := w.Health().Events; len(events) != 2 || events[1].Subsystem != "Drain" {
			w.t.Errorf("events are %+v", events)
		}
	})
}

// BenchmarkIdleTick is the work of an idle node in each sample period.
func BenchmarkIdleTick(b *testing.B) {
	m := NewMonitor("n", DefaultConfig(), HostSampler(b.TempDir()), func(*model.NodeHealth) {})
	state := State{Health: m.Health()}
	for b.Loop() {
		state = m.judge(state, m.sample())
	}
}
