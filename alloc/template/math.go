package template

import (
	"cmp"
	"math"
	"reflect"
	"strconv"
	"text/template"
)

// mathFunctions take their left operand last, so that "5 | subtract 2" is 3.
func mathFunctions() template.FuncMap {
	return template.FuncMap{
		"add":      operator{add[int64], add[uint64], add[float64]}.apply,
		"subtract": operator{subtract[int64], subtract[uint64], subtract[float64]}.apply,
		"multiply": operator{multiply[int64], multiply[uint64], multiply[float64]}.apply,
		"divide":   operator{divide[int64], divide[uint64], divide[float64]}.apply,
		"modulo":   operator{modulo[int64], modulo[uint64], math.Mod}.apply,
		"minimum":  picker(-1),
		"maximum":  picker(+1),
		"loop":     loop,
	}
}

type numeric interface{ int64 | uint64 | float64 }

func add[T numeric](a, b T) T           { return a + b }
func subtract[T numeric](a, b T) T      { return a - b }
func multiply[T numeric](a, b T) T      { return a * b }
func divide[T numeric](a, b T) T        { return a / b }
func modulo[T int64 | uint64](a, b T) T { return a % b }

// number is a value of any of Go's numeric types.
type number struct {
	value   any // an int64, a uint64 or a float64
	whole   bool
	integer int64
	float   float64
}

func toNumber(value any) (number, bool) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return number{v.Int(), true, v.Int(), float64(v.Int())}, true
	case v.CanUint():
		return number{v.Uint(), v.Uint() <= math.MaxInt64, int64(v.Uint()), float64(v.Uint())}, true
	case v.CanFloat():
		return number{value: v.Float(), float: v.Float()}, true
	default:
		return number{}, false
	}
}

// toInteger also takes a number that is written as text, as parseInt does.
func toInteger(value any) (int64, error) {
	if text, ok := value.(string); ok {
		return strconv.ParseInt(cmp.Or(text, "0"), 10, 64)
	}
	if n, _ := toNumber(value); n.whole {
		return n.integer, nil
	}
	return 0, refusef("a whole number is needed, not a %T", value)
}

func operands(right, left any) (a, b number, err error) {
	a, leftOK := toNumber(left)
	b, rightOK := toNumber(right)
	if !leftOK || !rightOK {
		err = refusef("two numbers are needed, not a %T and a %T: pass text through parseInt", right, left)
	}
	return a, b, err
}

// operator is one operation, for each kind of number.
type operator struct {
	signed   func(a, b int64) int64
	unsigned func(a, b uint64) uint64
	float    func(a, b float64) float64
}

// apply works on integers if both operands are, and on floats otherwise.
func (o operator) apply(right, left any) (any, error) {
	a, b, err := operands(right, left)
	unsignedA, isUnsignedA := a.value.(uint64)
	unsignedB, isUnsignedB := b.value.(uint64)
	switch float := o.float(a.float, b.float); {
	case err != nil:
		return nil, err
	case isUnsignedA && isUnsignedB && float >= 0:
		return o.unsigned(unsignedA, unsignedB), nil
	case a.whole && b.whole:
		return o.signed(a.integer, b.integer), nil
	default:
		return float, nil
	}
}

// picker returns a function that gives the lower of two numbers for -1, and the higher for +1. An integer stays one,
// though the other is a float, since a large float prints as 1e+06.
func picker(sign int) func(right, left any) (any, error) {
	return func(right, left any) (any, error) {
		a, b, err := operands(right, left)
		order := cmp.Compare(a.float, b.float)
		if a.whole && b.whole {
			order = cmp.Compare(a.integer, b.integer)
		}
		if order == sign {
			return a.value, err
		}
		return b.value, err
	}
}

// loop counts up to a bound, from 0 or from a start.
func loop(bounds ...any) ([]int64, error) {
	if len(bounds) == 1 {
		bounds = []any{0, bounds[0]}
	}
	if len(bounds) != 2 {
		return nil, refusef("loop takes an end, or a start and an end")
	}
	start, err := toInteger(bounds[0])
	if err != nil {
		return nil, err
	}
	end, err := toInteger(bounds[1])
	if err != nil {
		return nil, err
	}
	if float64(end)-float64(start) > maxItems {
		return nil, tooLarge("loop")
	}
	var numbers []int64
	for n := start; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers, nil
}
