package template

import (
	"math"
	"reflect"
	"strconv"
	"text/template"
)

// mathFunctions take their left operand last, so that "5 | subtract 2" is 3.
func mathFunctions() template.FuncMap {
	return template.FuncMap{
		"add":      operator(func(a, b int64) int64 { return a + b }, func(a, b float64) float64 { return a + b }),
		"subtract": operator(func(a, b int64) int64 { return a - b }, func(a, b float64) float64 { return a - b }),
		"multiply": operator(func(a, b int64) int64 { return a * b }, func(a, b float64) float64 { return a * b }),
		"divide":   operator(func(a, b int64) int64 { return a / b }, func(a, b float64) float64 { return a / b }),
		"modulo":   operator(func(a, b int64) int64 { return a % b }, math.Mod),
		"minimum":  operator(func(a, b int64) int64 { return min(a, b) }, math.Min),
		"maximum":  operator(func(a, b int64) int64 { return max(a, b) }, math.Max),
		"loop":     loop,
	}
}

// number is a value of any of Go's numeric types.
type number struct {
	whole   bool
	integer int64
	float   float64
}

func toNumber(value any) (number, bool) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return number{true, v.Int(), float64(v.Int())}, true
	case v.CanUint():
		return number{v.Uint() <= math.MaxInt64, int64(v.Uint()), float64(v.Uint())}, true
	case v.CanFloat():
		return number{float: v.Float()}, true
	default:
		return number{}, false
	}
}

// toInteger also takes a number that is written as text.
func toInteger(value any) (int64, error) {
	if text, ok := value.(string); ok {
		return strconv.ParseInt(text, 10, 64)
	}
	if n, _ := toNumber(value); n.whole {
		return n.integer, nil
	}
	return 0, refusef("a whole number is needed, not a %T", value)
}

// operator works on integers if both operands are, and on floats otherwise.
func operator(integers func(a, b int64) int64, floats func(a, b float64) float64) func(right, left any) (any, error) {
	return func(right, left any) (any, error) {
		a, leftOK := toNumber(left)
		b, rightOK := toNumber(right)
		switch {
		case !leftOK || !rightOK:
			return nil, refusef("two numbers are needed, not a %T and a %T: pass text through parseInt", right, left)
		case a.whole && b.whole:
			return integers(a.integer, b.integer), nil
		default:
			return floats(a.float, b.float), nil
		}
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
