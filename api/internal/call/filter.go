package call

import (
	"github.com/hashicorp/go-bexpr"

	"caravan/model"
)

// Form returns an item as a value whose fields a filter may name.
type Form[T any] func(T) any

// Itself is the form of an item that is in Nomad's shape already.
func Itself[T any](item T) any { return item }

// The bounds of a filter. Its parser backtracks, so without the second a few brackets would cost minutes.
const (
	MaxFilterLength = 4096
	maxFilterSteps  = 500_000
)

func newFilter[T any](expression string, forms []Form[T]) (func(T) (bool, error), error) {
	if expression == "" {
		return func(T) (bool, error) { return true, nil }, nil
	}
	if len(expression) > MaxFilterLength {
		return nil, model.Invalid.Errorf("the filter is longer than %d bytes", MaxFilterLength)
	}
	evaluator, err := bexpr.CreateEvaluator(expression, bexpr.WithMaxExpressions(maxFilterSteps))
	if err != nil {
		return nil, model.Invalid.Errorf(`the filter cannot be read: %v; write it like Status == "running"`, err)
	}
	return func(item T) (ok bool, err error) {
		for _, form := range forms {
			ok, err = evaluator.Evaluate(form(item))
			if err == nil {
				return ok, nil
			}
		}
		return false, model.Invalid.Errorf("the filter does not fit this list: %v", err)
	}, nil
}

// Filter applies the filter parameter alone, to a list that has no pages.
func Filter[T any](c *Call, items []T) ([]T, error) { return FilterBy(c.Text("filter"), items) }

// FilterBy is [Filter] with an expression that the handler gives.
func FilterBy[T any](expression string, items []T) (kept []T, err error) {
	matches, err := newFilter(expression, []Form[T]{Itself[T]})
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		if ok, err := matches(item); err != nil {
			return nil, err
		} else if ok {
			kept = append(kept, item)
		}
	}
	return kept, nil
}
