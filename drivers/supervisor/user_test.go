package supervisor

import (
	"testing"

	"caravan/drivers/drivertest"
)

func TestIDRanges(t *testing.T) {
	ranges, err := parseIDRanges("ids", "0, 10-12")
	drivertest.Equal(t, "error", err, nil)
	for id, want := range map[uint32]bool{0: true, 1: false, 9: false, 10: true, 12: true, 13: false} {
		if ranges.Contains(id) != want {
			t.Errorf("contains(%d) is not %v", id, want)
		}
	}
}
