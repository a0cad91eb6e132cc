package scheduler_test

import (
	"flag"
	"testing"
)

// TestMain fixes the seed of the random histories, so that a run can be repeated. -rapid.seed picks others.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
