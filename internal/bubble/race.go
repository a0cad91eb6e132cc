//go:build race

package bubble

const detectsRaces = true
