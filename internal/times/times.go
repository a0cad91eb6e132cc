// Package times has min and max for [time.Time], which the built-in functions do not take.
package times

import "time"

// Earliest returns the earlier of two times, where the zero time stands for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest returns the later of two times. The zero time comes before any other.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
