// Package hcljob decodes a job file in HCL into the job of Nomad's API.
//
// The schema is the hcl tags of the api module, so a new field there needs no code here. The few places where
// the file's syntax is not the shape of the API are in dialect.go.
package hcljob

import (
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"github.com/zclconf/go-cty/cty"

	"caravan/internal/suggest"
	"caravan/jobspec/expr"
)

// MaxDiagnostics is the number of errors and warnings after which reading stops.
const MaxDiagnostics = 100

// Source is a file and its content.
type Source struct {
	Name string
	Text []byte
}

// Inputs holds the values given for a job's variables, in rising order of precedence.
type Inputs struct {
	Environment map[string]string // may name variables that the job does not declare
	Files       []Source
	Flags       map[string]string
	// AllowUndeclared lets Files and Flags do so too.
	AllowUndeclared bool
}

// Result is a job file that has been read.
type Result struct {
	Job *api.Job
	// Positions says where each block and attribute is, by a path such as group["web"].service[0].port.
	// The job's own path is empty.
	Positions map[string]hcl.Range
	// Flags holds the values from flags and the environment that took effect.
	Flags map[string]string
}

// Read decodes a job file. It goes on after an error, so as to report the others too.
func Read(evaluator *expr.Evaluator, file Source, inputs Inputs) (*Result, hcl.Diagnostics) {
	body, diags := evaluator.ParseFile(file.Name, file.Text)
	if diags.HasErrors() {
		return nil, diags[:min(len(diags), MaxDiagnostics)]
	}
	d := &decoder{
		evaluator: evaluator,
		schemas:   map[reflect.Type]*schema{},
		result:    Result{Job: &api.Job{}, Positions: map[string]hcl.Range{}, Flags: map[string]string{}},
	}
	top := d.topLevel(body)
	variables := d.variables(top["variable"], top["variables"], inputs)
	scope := evaluator.Scope(map[string]cty.Value{"var": variables, "local": d.locals(top["locals"], variables)})
	d.job(top["job"], scope, body.MissingItemRange())
	return &d.result, d.diags
}

// decoder holds the state of one Read.
type decoder struct {
	evaluator *expr.Evaluator
	schemas   map[reflect.Type]*schema
	result    Result
	diags     hcl.Diagnostics
	stopped   bool
}

func (d *decoder) topLevel(body *hclsyntax.Body) map[string][]*hclsyntax.Block {
	top := map[string][]*hclsyntax.Block{"job": nil, "locals": nil, "variable": nil, "variables": nil}
	for _, attribute := range attributesOf(body) {
		d.errorf(attribute.NameRange, "%q is outside any block", attribute.Name)
	}
	for _, b := range body.Blocks {
		if _, known := top[b.Type]; !known {
			d.errorf(b.TypeRange, "unknown block %q%s", b.Type, suggest.Lazy(b.Type, maps.Keys(top)))
			continue
		}
		top[b.Type] = append(top[b.Type], b)
	}
	return top
}

func (d *decoder) job(blocks []*hclsyntax.Block, scope *hcl.EvalContext, file hcl.Range) {
	if len(blocks) == 0 {
		d.errorf(file, `the file has no job block, as in job "NAME" { ... }`)
		return
	}
	for _, extra := range blocks[1:] {
		d.errorf(extra.TypeRange, "a file holds one job; the first is on line %d", blocks[0].TypeRange.Start.Line)
	}
	d.result.Positions[""] = blocks[0].TypeRange
	d.decodeStruct(block{blocks[0], scope}, "", reflect.ValueOf(d.result.Job).Elem())
}

// value evaluates an expression. It is not ok if that, or anything that it rests on, has been reported as wrong.
func (d *decoder) value(expression hcl.Expression, scope *hcl.EvalContext) (value cty.Value, ok bool) {
	if d.stopped {
		return cty.DynamicVal, false
	}
	value, diags := d.evaluator.Value(expression, scope)
	if !d.report(diags) || !value.IsWhollyKnown() {
		if !d.diags.HasErrors() {
			d.errorf(expression.Range(), "the value cannot be known")
		}
		return cty.DynamicVal, false
	}
	return value, true
}

// report keeps each new diagnostic, and says whether there was no error among them.
func (d *decoder) report(diags hcl.Diagnostics) (ok bool) {
	if d.stopped {
		return false
	}
	for _, diag := range diags {
		repeats := func(old *hcl.Diagnostic) bool {
			return old.Summary == diag.Summary && reflect.DeepEqual(old.Subject, diag.Subject)
		}
		if len(d.diags) < MaxDiagnostics && !slices.ContainsFunc(d.diags, repeats) {
			d.diags = append(d.diags, diag)
		}
	}
	// Loops repeat their errors, so each one is paid for, kept or not.
	if diags.HasErrors() {
		d.stopped = len(d.diags) == MaxDiagnostics || d.evaluator.ChargeError()
	}
	return !diags.HasErrors()
}

func (d *decoder) errorf(where hcl.Range, format string, args ...any) {
	if !d.stopped {
		d.report(expr.Errorf(where, format, args...))
	}
}

// attributesOf returns a body's attributes in the order of the file.
func attributesOf(body *hclsyntax.Body) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return a.SrcRange.Start.Byte - b.SrcRange.Start.Byte
	})
}
