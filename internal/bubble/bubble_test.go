package bubble_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"caravan/internal/bubble"
)

// Under the race detector, this crashes a plain synctest.Test that has two processors.
func TestTimersThatAreDueFireSideBySide(t *testing.T) {
	processors := runtime.GOMAXPROCS(0)
	bubble.Test(t, func(t *testing.T) {
		began := time.Now()
		var readers sync.WaitGroup
		for range 50 {
			readers.Go(func() {
				for range 2000 {
					<-time.After(0)
				}
			})
		}
		readers.Wait()
		if took := time.Since(began); took != 0 {
			t.Errorf("the clock moved by %s, so it is not the bubble's", took)
		}
	})
	if left := runtime.GOMAXPROCS(0); left != processors {
		t.Errorf("the bubble left %d processors of %d", left, processors)
	}
}
