package bell

import "testing"

func TestRingsThatWaitCountAsOne(t *testing.T) {
	b := New()
	for range 2 {
		b.Ring()
		b.Ring()
		<-b
		if len(b) != 0 {
			t.Fatal("the bell rang twice")
		}
	}
}
