//go:build race

package sim_test

// The race detector makes a seed several times dearer, and finds most if goroutines really run side by side.
const (
	defaultSeeds = 20
	processors   = "2"
)
