package expr

import (
	"math"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"
)

// Each estimate here is an upper bound on what one function does with these arguments.

func bcryptCost(args []cty.Value) work {
	rounds := 10.0
	if len(args) > 1 {
		rounds = magnitude(args[1])
	}
	return 4096 * work(math.Exp2(rounds))
}

func (b *budget) convertCost(args []cty.Value) work {
	return b.size(args[0]) * setWeight(typeexpr.TypeConstraintFromVal(args[1]))
}

func csvCost(args []cty.Value) work {
	text := args[0].AsString()
	return length(args[0]) * (valueCost + work(strings.Count(text, "\n"))/valueCost)
}

func (b *budget) distinctCost(args []cty.Value) work { return length(args[0]) * b.size(args[0]) / 8 }

// formatCost allows for each verb to print the largest argument, padded to its width.
func (b *budget) formatCost(args []cty.Value) work {
	var largest, total work
	for _, arg := range args[1:] {
		largest = max(largest, b.size(arg))
	}
	format := args[0].AsString()
	for verb := range strings.SplitSeq(format, "%") {
		flags := verb[:len(verb)-len(strings.TrimLeft(verb, "0123456789+-#.[] "))]
		total += largest + work(len(verb))
		for _, width := range numbersIn(flags) {
			total += width
		}
	}
	return total
}

func (b *budget) formatListCost(args []cty.Value) work {
	rows := work(1)
	for _, arg := range args[1:] {
		if !arg.IsNull() && arg.CanIterateElements() {
			rows = max(rows, length(arg))
		}
	}
	return rows * b.formatCost(args)
}

func indentCost(args []cty.Value) work {
	return work(magnitude(args[0])) * work(1+strings.Count(args[1].AsString(), "\n"))
}

func joinCost(args []cty.Value) work {
	var elements work
	for _, list := range args[1:] {
		elements += length(list)
	}
	return elements * length(args[0])
}

// jsonCost allows for the decoder to read the text again at each level.
func jsonCost(args []cty.Value) work {
	return length(args[0]) * (valueCost + 4*work(JSONDepth([]byte(args[0].AsString()))))
}

// yamlCost allows for each alias to copy the whole text, and for each way to nest without indenting.
func yamlCost(args []cty.Value) work {
	readings := valueCost
	for _, mark := range []string{"*", "[", "{", "- -", "? "} {
		readings += work(strings.Count(args[0].AsString(), mark))
	}
	return length(args[0]) * readings
}

func parseIntCost(args []cty.Value) work { return length(args[0]) * length(args[0]) / 512 }

// regexCost allows for a match at each byte. Counted repeats multiply a pattern's size, by 1000 at most.
func (b *budget) regexCost(args []cty.Value) work {
	repeats := work(1)
	if _, counted, found := strings.Cut(args[1].AsString(), "{"); found {
		for _, count := range numbersIn(counted) {
			repeats = min(repeats*max(count, 1), 1000)
		}
	}
	if b.wary {
		repeats *= 1 + length(args[0])/16 // each search may read on to the end of the text
	}
	return (length(args[0]) + valueCost) * (length(args[1])*repeats + length(args[2]))
}

func replaceCost(args []cty.Value) work {
	return work(strings.Count(args[0].AsString(), args[1].AsString())) * length(args[2])
}

func rsaCost(args []cty.Value) work { return length(args[1]) * length(args[1]) }

func (b *budget) productCost(args []cty.Value) work {
	rows, rowSize, weight := work(1), valueCost, work(1)
	for _, set := range args {
		members := max(length(set), 1)
		rows *= members
		rowSize += b.size(set) / members
		if set.Type().IsSetType() {
			weight = sortWeight(cty.Set(cty.EmptyTuple))
		}
	}
	return rows * rowSize * weight
}

func splitCost(args []cty.Value) work {
	return valueCost * work(strings.Count(args[1].AsString(), args[0].AsString()))
}

func trimCost(args []cty.Value) work { return length(args[0]) * length(args[1]) }

// length returns the bytes of a string or the elements of a collection, and 0 for anything else.
func length(v cty.Value) work {
	switch {
	case v.IsNull():
		return 0
	case v.Type() == cty.String:
		return work(len(v.AsString()))
	case v.CanIterateElements():
		return work(v.LengthInt())
	}
	return 0
}

func magnitude(number cty.Value) float64 {
	value, _ := number.AsBigFloat().Float64()
	return math.Abs(value)
}

func numbersIn(text string) []work {
	var numbers []work
	for digits := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < '0' || r > '9' }) {
		number, _ := strconv.ParseFloat(digits, 64) // too many digits give infinity, which is the right price
		numbers = append(numbers, work(number))
	}
	return numbers
}
