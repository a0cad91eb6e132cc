//go:build race

package sim_test

// The race detector makes a seed take seconds.
const defaultSeeds = 6
