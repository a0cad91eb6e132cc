package hcljob

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"

	"caravan/jobspec/expr"
)

// assign stores a value in a field of a fixed type. Null leaves the field unset.
func (d *decoder) assign(value cty.Value, target reflect.Value, name string, where hcl.Range) {
	if value.IsNull() {
		return
	}
	if err := store(value, allocate(target)); err != nil {
		d.errorf(where, "wrong value for %s: %v", name, err)
	}
}

func store(value cty.Value, target reflect.Value) error {
	if target.Type() == reflect.TypeFor[time.Duration]() && value.Type() == cty.String {
		duration, err := time.ParseDuration(value.AsString())
		if err != nil {
			return fmt.Errorf(`%q is not a duration such as "30s" or "1h15m"`, value.AsString())
		}
		target.SetInt(int64(duration))
		return nil
	}
	want, err := gocty.ImpliedType(target.Interface())
	if err != nil {
		return err
	}
	value, err = expr.Convert(value, want)
	if err != nil {
		return err
	}
	return gocty.FromCtyValue(value, target.Addr().Interface())
}

// freeForm decodes a body that has no schema here, such as a driver's config, into the shape that Nomad gives
// it: a block is a list of objects, each label is one more such level, and name = { ... } counts as a block.
func (d *decoder) freeForm(body *hclsyntax.Body, scope *hcl.EvalContext) map[string]any {
	out := map[string]any{}
	for _, attribute := range attributesOf(body) {
		value, ok := d.value(attribute.Expr, scope)
		switch _, literal := attribute.Expr.(*hclsyntax.ObjectConsExpr); {
		case !ok || value.IsNull():
		case literal:
			out[attribute.Name] = []any{d.plain(value, attribute.Expr.Range())}
		default:
			out[attribute.Name] = d.plain(value, attribute.Expr.Range())
		}
	}
	blocks := map[string][]any{}
	for _, b := range body.Blocks {
		if !d.report(d.evaluator.ChargeBlock(b)) || !d.labelsFit(b) {
			break
		}
		content := d.freeForm(b.Body, scope)
		for _, label := range slices.Backward(b.Labels) {
			content = map[string]any{label: []any{content}}
		}
		blocks[b.Type] = append(blocks[b.Type], content)
		out[b.Type] = blocks[b.Type]
	}
	return out
}

// plain returns a value in the types of encoding/json, but with whole numbers as int64.
// As in Nomad, a map of objects gives the list of its values, so that it can stand for repeated blocks.
func (d *decoder) plain(value cty.Value, where hcl.Range) any {
	switch t := value.Type(); {
	case value.IsNull():
		return nil
	case t == cty.String:
		return value.AsString()
	case t == cty.Bool:
		return value.True()
	case t == cty.Number:
		return d.plainNumber(value, where)
	case isKeyed(t) && (t.IsObjectType() || !isKeyed(t.ElementType())):
		out := map[string]any{}
		for key, element := range value.Elements() {
			out[key.AsString()] = d.plain(element, where)
		}
		return out
	default:
		out := []any{}
		for _, element := range value.Elements() {
			out = append(out, d.plain(element, where))
		}
		return out
	}
}

func isKeyed(t cty.Type) bool { return t.IsObjectType() || t.IsMapType() }

func (d *decoder) plainNumber(value cty.Value, where hcl.Range) any {
	if whole, accuracy := value.AsBigFloat().Int64(); accuracy == big.Exact {
		return whole
	}
	number, _ := value.AsBigFloat().Float64()
	if math.IsInf(number, 0) {
		d.errorf(where, "the number is too large")
	}
	return number
}
