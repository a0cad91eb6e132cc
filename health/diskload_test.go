package health

import (
	"fmt"
	"testing"
	"time"
)

func TestAnIOStallCountsOnlyWhileADiskWorks(t *testing.T) {
	const reported = 90
	for name, c := range map[string]struct {
		inFlight int
		workedMS []int // in each two seconds, over and over
		stalled  bool
	}{
		"an idle io_uring program":           {0, []int{0}, false},
		"the same, beside a trickle of logs": {1, []int{40}, false},
		"a saturated disk":                   {8, []int{2000}, true},
		"a disk that rests now and then":     {0, []int{2000, 2000, 2000, 300}, true},
		"a hung disk":                        {3, []int{0}, true},
	} {
		var load diskLoad
		now, total := time.Unix(0, 0), 1_000_000
		for i := range 40 {
			now, total = now.Add(2*time.Second), total+c.workedMS[i%len(c.workedMS)]
			stall := load.confirm(reported, now, func() string {
				return fmt.Sprintf("7 0 loop0 0 0 0 0 0 0 0 0 0 0 0\n8 0 sda 1 2 3 4 5 6 7 8 %d %d 11 0 0 0 0\n", c.inFlight, total)
			})
			settled := i >= 10
			if stall > reported || settled && (stall >= DefaultConfig().IOStallPercent) != c.stalled {
				t.Fatalf("%s: sample %d has a stall of %.0f%%", name, i, stall)
			}
		}
	}
}
