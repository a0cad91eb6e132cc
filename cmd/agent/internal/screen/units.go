package screen

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Span returns a duration in its two largest units, such as "3m20s" or "2d4h".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	}
}

// unset reports whether a time is missing, which Nomad's API says with either Go's or Unix's zero.
func unset(t time.Time) bool { return t.IsZero() || t.UnixNano() == 0 }

// Ago says how far a time is from now, or nothing if it is not set.
func Ago(t time.Time) string {
	switch since := time.Since(t); {
	case unset(t):
		return ""
	case since < -time.Second:
		return "in " + Span(-since)
	default:
		return Span(since) + " ago"
	}
}

// Date returns a time in the local zone, or nothing if it is not set.
func Date(t time.Time) string {
	if unset(t) {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// When returns both the [Date] and the [Ago] of a time.
func When(t time.Time) string {
	if unset(t) {
		return ""
	}
	return Date(t) + " (" + Ago(t) + ")"
}

// Bytes returns a size in binary units.
func Bytes[N int64 | uint64](n N) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, "KMGTPE"
	for size >= 1024 {
		size, units = size/1024, units[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + " " + units[:1] + "iB"
}

// Megabytes is [Bytes] for the sizes that jobs and nodes state in MB.
func Megabytes[N int | int64 | uint64](n N) string { return Bytes(int64(n) << 20) }

// Count returns a number with its noun, such as "1 alloc" or "3 allocs".
func Count[N int | int64 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// If returns the text if the condition holds, so that a field or a column shows only where it matters.
func If(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// Keys returns the keys of a map in the order in which they are shown.
func Keys[Map ~map[string]V, V any](m Map) []string { return slices.Sorted(maps.Keys(m)) }

// Pairs prints a map as a section of names and values.
func (s *Screen) Pairs(title string, pairs map[string]string) {
	table := s.Table()
	for _, key := range Keys(pairs) {
		table.Row(key, pairs[key])
	}
	table.PrintUnder(title)
}
