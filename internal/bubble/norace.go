//go:build !race

package bubble

const detectsRaces = false
