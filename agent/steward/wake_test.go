package steward

import (
	"testing"
	"time"

	"caravan/model"
)

func TestALaterWakeUpDoesNotCancelOneThatIsDue(t *testing.T) {
	s := &Steward{inbox: newInbox("n1"), jobs: map[model.JobKey]*memo{}}
	key := model.JobKey{ID: "clock"}
	// This takes real time: in a bubble, a timer has always fired by the moment that it is due.
	for range 100 {
		s.wakeIn(key, time.Nanosecond)
		s.wakeIn(key, time.Hour)
		select {
		case <-s.inbox.ready:
		case <-time.After(30 * time.Second):
			t.Fatal("the job was not woken")
		}
	}
	s.drop(key)
}
