// Package cycle finds things that wait for each other.
package cycle

import (
	"slices"
	"strings"
)

// Find returns a cycle that can be reached from any of the starts, with its first member repeated at the end, or nil.
func Find[T comparable](starts []T, waitsFor func(T) []T) []T {
	var path []T
	entered, cleared := map[T]bool{}, map[T]bool{}
	var search func([]T) []T
	search = func(items []T) []T {
		for _, item := range items {
			switch {
			case cleared[item]:
				continue
			case entered[item]:
				return append(path[slices.Index(path, item):], item)
			}
			entered[item], path = true, append(path, item)
			if found := search(waitsFor(item)); found != nil {
				return found
			}
			cleared[item], path = true, path[:len(path)-1]
		}
		return nil
	}
	return search(starts)
}

// Describe returns a cycle as "a after b after a".
func Describe[T any](cycle []T, name func(T) string) string {
	names := make([]string, len(cycle))
	for i, item := range cycle {
		names[i] = name(item)
	}
	return strings.Join(names, " after ")
}
