//go:build !race

package sim_test

const (
	defaultSeeds = 300
	teethInCI    = true
)
