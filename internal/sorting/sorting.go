// Package sorting sorts slices of structs. The functions of package slices put about 18 KB of code into the binary
// for each type of struct, where these share one sort. Slices of pointers share theirs anyway, and need no help.
package sorting

import (
	"iter"
	"slices"
	"sort"
)

// By is [slices.SortFunc].
func By[T any](items []T, compare func(a, b T) int) {
	sort.Slice(items, func(i, j int) bool { return compare(items[i], items[j]) < 0 })
}

// StablyBy is [slices.SortStableFunc].
func StablyBy[T any](items []T, compare func(a, b T) int) {
	sort.SliceStable(items, func(i, j int) bool { return compare(items[i], items[j]) < 0 })
}

// Collect is [slices.SortedStableFunc].
func Collect[T any](items iter.Seq[T], compare func(a, b T) int) []T {
	all := slices.Collect(items)
	StablyBy(all, compare)
	return all
}
