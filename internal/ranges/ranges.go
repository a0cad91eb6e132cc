// Package ranges reads lists of numbers such as "22,8000-8080".
package ranges

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Range is the numbers from First to Last, both included.
type Range struct{ First, Last uint32 }

// List is some ranges, in the order that they were written.
type List []Range

// Parse reads a list of numbers up to most. Spaces around a number do not count.
func Parse(text string, most uint32) (list List, err error) {
	if text == "" {
		return nil, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 32)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 32)
		if firstErr != nil || lastErr != nil || first > last || last > uint64(most) {
			return nil, fmt.Errorf("%q is neither a number up to %d nor a range such as 8000-8080", item, most)
		}
		list = append(list, Range{uint32(first), uint32(last)})
	}
	return list, nil
}

// Contains reports whether a number is in any of the ranges.
func (l List) Contains(n uint32) bool {
	return slices.ContainsFunc(l, func(r Range) bool { return r.First <= n && n <= r.Last })
}
