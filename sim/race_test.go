//go:build race

package sim_test

// The race detector makes a seed take seconds.
const defaultSeeds = 6

// The copies that have a rule broken are built without the race detector, so it would add nothing to their test.
const teethInCI = false
