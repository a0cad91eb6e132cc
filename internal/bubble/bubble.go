// Package bubble runs a test on the fake clock of testing/synctest.
package bubble

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// Test is synctest.Test, made safe under the race detector. It is not for parallel tests.
//
// Go 1.26 gives all the timers of a bubble one context in the detector, and runs a timer that is already due on the
// thread that finds it so. Two threads that do this at once crash the detector (https://go.dev/issue/78156), so a
// bubble gets one processor. The detector goes by which accesses are ordered, not by which overlap, and still sees
// the races.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if detectsRaces {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	synctest.Test(t, test) //nolint:forbidigo // This is the one caller.
}
