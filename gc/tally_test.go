package gc

import (
	"testing"
	"testing/synctest"
	"time"

	"caravan/internal/bubble"
)

func TestASpellThatGetsNoCPUIsABacklog(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		count := &tally{behind: func(time.Time, int) {}, problems: map[string]error{}}
		began := time.Now()
		count.begin(Requested)
		time.Sleep(routineTime)
		synctest.Wait()
		if !count.snapshot().Behind.Equal(began) {
			t.Errorf("it is behind since %v", count.snapshot().Behind)
		}
		count.end("folder", nil)
		if !count.snapshot().Behind.IsZero() {
			t.Error("it is still behind after its end")
		}
	})
}
