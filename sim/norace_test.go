//go:build !race

package sim_test

// A world mostly does one thing at a time, which is cheapest on one processor.
const (
	defaultSeeds = 300
	processors   = "1"
)
