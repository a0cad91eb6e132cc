package heap

import (
	"runtime"
	"testing"
)

func TestASmallHeapMayGrowMoreThanALargeOne(t *testing.T) {
	for live, want := range map[uint64]int{0: mostPercent, 1 << 20: mostPercent, headroom: 100, 1 << 30: leastPercent} {
		if got := percentFor(live); got != want {
			t.Errorf("a live heap of %d bytes may grow by %d%%, want %d%%", live, got, want)
		}
	}
}

func TestACollectionIsNoticed(_ *testing.T) {
	collected := nextCollection()
	runtime.GC()
	<-collected
}
