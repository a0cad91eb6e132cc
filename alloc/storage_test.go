package alloc

import (
	"context"
	"testing"
	"time"

	"caravan/model"
)

// giveStorageAfter has the alloc's sticky disk take some time to arrive, or to fail to.
func (w *world) giveStorageAfter(wait time.Duration, failure error) {
	w.group.Disk.Sticky = true
	w.host.open = func(ctx context.Context, request StorageRequest) error {
		if request.Waiting != nil {
			request.Waiting("it is being copied", &model.Transfer{Total: 100})
		}
		select {
		case <-time.After(time.Until(w.began.Add(wait))):
			return failure
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestNoTaskStartsBeforeItsDataIsThere(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.giveStorageAfter(time.Hour, nil)
		w.run()
		w.pass(30 * second)
		w.crash()
		w.run()
		w.pass(30 * time.Minute)
		equal(w.t, "what it waits for", w.report().Waiting, "it is being copied")
		equal(w.t, "its health, long past the deadline", w.report().Health.Verdict, model.Undecided)
		w.pass(time.Hour)
		w.expect("1h0m0s start main")
		equal(w.t, "its health", w.report().Health.Verdict, model.Healthy)
		equal(w.t, "has its data", w.report().Data != nil && w.report().Waiting == "", true)
	})
}

func TestAnAllocThatCannotHaveItsDataEndsWithoutFailing(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.giveStorageAfter(time.Minute, &NoDataError{"the disk is too small"})
		w.run()
		w.pass(time.Hour)
		w.expect("1m0s ended: data unavailable")
		equal(w.t, "the reason", w.report().Waiting, "the disk is too small")
	})
}

func TestStopWhileWaitingForData(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.giveStorageAfter(time.Hour, nil)
		w.run()
		w.order(model.CauseReplaced)
		w.expect("0s ended: replaced")
		equal(w.t, "holds the data", w.report().HoldsData(), false)
		equal(w.t, "has let go of its storage", w.host.closed, true)
	})
}
