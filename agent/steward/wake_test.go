package steward

import (
	"testing"
	"testing/synctest"
	"time"

	"caravan/model"
)

func TestALaterWakeUpDoesNotCancelOneThatIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Steward{inbox: newInbox("n1"), jobs: map[model.JobKey]*memo{}}
		key := model.JobKey{ID: "clock"}
		// The two timers of each round are due at once, and fire in either order.
		for round := range 100 {
			s.wakeIn(key, time.Second)
			time.Sleep(time.Second)
			s.wakeIn(key, time.Hour)
			if synctest.Wait(); !s.inbox.take().jobs[key] {
				t.Fatalf("in round %d the job was not woken", round)
			}
		}
		s.memo(key).timer.Stop()
	})
}
