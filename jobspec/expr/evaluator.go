// Package expr parses and evaluates the HCL of job files within stated limits.
//
// It adds three things to HCL itself: Nomad's functions, references such as ${attr.cpu.arch} that are left
// for the node to resolve, and a budget that every step of the work is charged to.
package expr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

// Evaluator reads the sources of one job, and holds what is left of that job's budget.
type Evaluator struct {
	budget    budget
	sources   map[string][]byte
	functions map[string]function.Function
}

// New returns an evaluator whose file functions start from dir.
func New(dir string) *Evaluator {
	return newEvaluator(budget{left: trustedBudget}, fileFunctions(dir))
}

// NewSandbox returns an evaluator for sources from strangers. It reads no file and has a small budget.
func NewSandbox() *Evaluator {
	return newEvaluator(budget{left: sandboxBudget, wary: true}, refusedFileFunctions())
}

func newEvaluator(b budget, files map[string]function.Function) *Evaluator {
	e := &Evaluator{budget: b, sources: map[string][]byte{}}
	e.functions = functions(files, &e.budget)
	return e
}

// Scope returns a context that holds the functions and these variables.
func (e *Evaluator) Scope(variables map[string]cty.Value) *hcl.EvalContext {
	return &hcl.EvalContext{Variables: variables, Functions: e.functions}
}

// Value evaluates an expression that this evaluator has parsed. With a nil scope it must be a constant.
// It rewrites the expression's tree, after which its Variables method no longer sees all references.
func (e *Evaluator) Value(expression hcl.Expression, scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if native, ok := expression.(hclsyntax.Expression); ok {
		expression = e.instrument(native)
	}
	value, diags := expression.Value(scope)
	// try() and can() swallow errors, so the budget itself has the last word.
	if over := e.Charge(value, expression.Range()); over.HasErrors() {
		return cty.DynamicVal, over
	}
	return value, diags
}

// Charge pays for a value that was made outside an expression. It fails once the budget is spent.
func (e *Evaluator) Charge(value cty.Value, where hcl.Range) hcl.Diagnostics {
	return e.pay(e.budget.size(value), where)
}

// ChargeBlock pays for decoding one block, whose names go into the job. It fails once the budget is spent.
func (e *Evaluator) ChargeBlock(b *hclsyntax.Block) hcl.Diagnostics {
	return e.pay(blockCost+work(b.Body.SrcRange.End.Byte-b.TypeRange.Start.Byte), b.TypeRange)
}

// Convert gives a value a type, and pays for that. Once the budget is spent the result is unknown.
func (e *Evaluator) Convert(value cty.Value, to cty.Type) (cty.Value, error) {
	if !e.budget.spend(e.budget.size(value) * setWeight(to)) {
		return cty.DynamicVal, errors.New("it takes too much work to convert; use a smaller value, or lists in place of sets")
	}
	return Convert(value, to)
}

// Convert is [convert.Convert], which takes quadratic time to find that a tuple's elements are of one type.
func Convert(value cty.Value, to cty.Type) (cty.Value, error) {
	if to.IsListType() && value.Type().IsTupleType() && value.IsKnown() && !value.IsNull() {
		elements := value.AsValueSlice()
		differs := func(element cty.Value) bool { return !element.Type().Equals(to.ElementType()) }
		if len(elements) > 0 && !slices.ContainsFunc(elements, differs) {
			return cty.ListVal(elements), nil
		}
	}
	return convert.Convert(value, to)
}

// ChargeError pays for reporting an error, and says whether the budget is now spent.
func (e *Evaluator) ChargeError() (spent bool) { return !e.budget.spend(errorCost) }

func (e *Evaluator) pay(cost work, where hcl.Range) hcl.Diagnostics {
	if e.budget.spend(cost) {
		return nil
	}
	return Errorf(where, "the file takes too much work to evaluate; use smaller loops, collections and strings")
}

// Errorf returns one error about a place in a source.
func Errorf(where hcl.Range, format string, args ...any) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: fmt.Sprintf(format, args...), Subject: &where}}
}
