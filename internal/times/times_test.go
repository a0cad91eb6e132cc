package times

import (
	"testing"
	"time"
)

func TestTheZeroTimeLosesToAnyOther(t *testing.T) {
	var zero time.Time
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	for _, c := range []struct{ a, b, earliest, latest time.Time }{
		{early, late, early, late},
		{late, early, early, late},
		{zero, early, early, early},
		{early, zero, early, early},
		{zero, zero, zero, zero},
	} {
		if earliest, latest := Earliest(c.a, c.b), Latest(c.a, c.b); !earliest.Equal(c.earliest) || !latest.Equal(c.latest) {
			t.Errorf("of %v and %v: the earliest is %v and the latest %v, want %v and %v", c.a, c.b, earliest, latest, c.earliest, c.latest)
		}
	}
}
