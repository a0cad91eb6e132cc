//go:build race

package sim_test

// The race detector makes a seed take seconds, and finds most if goroutines really run side by side.
const (
	defaultSeeds = 6
	processors   = "2"
)
