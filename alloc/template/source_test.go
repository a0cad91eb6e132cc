package template

import (
	"sync/atomic"
	"testing"
	"time"

	"caravan/internal/bubble"
)

func TestManyReadersHearOfABurstAtItsStartAndAfterItsEnd(t *testing.T) {
	const changes = 100
	for readers, want := range map[int]struct{ atOnce, inAll int }{maxUnthrottled: {changes, changes}, maxUnthrottled + 1: {1, 2}} {
		bubble.Test(t, func(t *testing.T) {
			var hub Hub
			var told atomic.Int64
			for range readers {
				hub.Watch(Topic{oneService, "default", "web"}, func() { told.Add(1) })
			}
			for range changes {
				hub.ServiceChanged("default", "web")
			}
			atOnce := int(told.Load()) / readers
			time.Sleep(time.Second)
			if inAll := int(told.Load()) / readers; atOnce != want.atOnce || inAll != want.inAll {
				t.Errorf("%d readers were each told %d times at once and %d in all, want %+v", readers, atOnce, inAll, want)
			}
		})
	}
}
