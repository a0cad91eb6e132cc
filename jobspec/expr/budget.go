package expr

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// work is measured in about the effort of producing one byte. As a float it cannot overflow.
type work float64

const (
	sandboxBudget work = 32 << 20
	trustedBudget work = 1 << 30

	valueCost work = 64
	blockCost work = 1024
	errorCost work = 4096
	hintCost  work = 1024 // for each name that a mistyped one is compared with
)

// budget bounds both the time and the memory that a job file can take, since every value is paid for by size.
type budget struct {
	left work
	// wary prices in the worst cases that would now and then refuse an honest file, such as a commit hash like
	// 123e45678901 being read as a number. It is only for the sandbox.
	wary bool
}

// spend reports whether the cost could be paid. Once it could not, nothing can.
func (b *budget) spend(cost work) bool {
	b.left -= cost
	return b.left >= 0
}

// size returns the price of a value, counting shared parts each time. It stops early once past the budget.
func (b *budget) size(v cty.Value) work {
	switch {
	case v == cty.NilVal || !v.IsKnown() || v.IsNull():
		return valueCost
	case v.Type() == cty.String:
		return valueCost + work(len(v.AsString())) + b.asNumber(v.AsString())
	case v.Type() == cty.Number:
		return valueCost + digitsCost(float64(v.AsBigFloat().MantExp(nil)))
	case !v.CanIterateElements():
		return valueCost
	}
	// Finding one type for the elements of a collection compares each with every other.
	length := work(v.LengthInt())
	total := valueCost + length*length/8
	for it := v.ElementIterator(); total <= b.left && it.Next(); {
		key, element := it.Element()
		if key.Type() == cty.String {
			total += work(len(key.AsString()))
		}
		total += b.size(element)
	}
	return total * sortWeight(v.Type())
}

// sortWeight is how much dearer a set is than a list. Each walk of a set sorts it, and each comparison of two
// members that are not plain values serializes them both.
func sortWeight(t cty.Type) work {
	switch {
	case !t.IsSetType():
		return 1
	case t.ElementType().IsPrimitiveType():
		return 4
	}
	return 32
}

// setWeight is the product of the sort weights of the sets that nest within a type.
func setWeight(t cty.Type) work {
	var inner []cty.Type
	switch {
	case t.IsCollectionType():
		inner = []cty.Type{t.ElementType()}
	case t.IsTupleType():
		inner = t.TupleElementTypes()
	case t.IsObjectType():
		inner = slices.Collect(maps.Values(t.AttributeTypes()))
	}
	heaviest := work(1)
	for _, part := range inner {
		heaviest = max(heaviest, setWeight(part))
	}
	return heaviest * sortWeight(t)
}

func (b *budget) asNumber(text string) work {
	if !b.wary || strings.Trim(text, "0123456789.+-eEpP") != "" {
		return 0
	}
	return numeralCost(text)
}

// numeralCost is the price of reading a numeral and of printing it in full.
func numeralCost(numeral string) work {
	cost := digitsCost(float64(len(numeral)))
	if i := strings.IndexAny(numeral, "eEpP"); i >= 0 {
		if exponent, err := strconv.ParseInt(numeral[i+1:], 10, 32); err == nil {
			cost += digitsCost(float64(exponent))
		}
	}
	return cost
}

// digitsCost is the price of printing a number of this order of magnitude. Tiny numbers cost the most.
func digitsCost(exponent float64) work {
	if exponent < 0 {
		return work(exponent * exponent / 16)
	}
	return work(math.Pow(exponent, 1.25))
}
