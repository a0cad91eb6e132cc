package hcljob

import (
	"maps"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"caravan/internal/suggest"
)

// variable is an input of the job. Its value is unknown once something about it has been reported as wrong.
type variable struct {
	name        string
	declared    hcl.Range
	kind        cty.Type
	validations []*hclsyntax.Block
	value       *cty.Value
}

// variables returns the object that the file calls var.
func (d *decoder) variables(single, several []*hclsyntax.Block, inputs Inputs) cty.Value {
	all := map[string]*variable{}
	declare := func(name string, where hcl.Range) *variable {
		if first := all[name]; first != nil {
			d.errorf(where, "variable %q is already declared on line %d", name, first.declared.Start.Line)
		}
		all[name] = &variable{name: name, declared: where, kind: cty.DynamicPseudoType}
		return all[name]
	}
	for _, b := range single {
		if d.hasLabels(b, 1) {
			d.describe(declare(b.Labels[0], b.TypeRange), b)
		}
	}
	for _, attribute := range d.definitions(several) {
		d.setDefault(declare(attribute.Name, attribute.NameRange), attribute.Expr)
	}
	d.applyInputs(all, inputs)

	names := slices.Sorted(maps.Keys(all))
	values := make(map[string]cty.Value, len(all))
	for _, name := range names {
		v := all[name]
		if v.value == nil {
			d.errorf(v.declared, "variable %q has no value; give it a default, or pass -var %s=VALUE", name, name)
			v.value = new(cty.DynamicVal)
		}
		values[name] = *v.value
	}
	object := cty.ObjectVal(values)
	scope := d.evaluator.Scope(map[string]cty.Value{"var": object})
	for _, name := range names {
		for _, rule := range all[name].validations {
			d.validate(name, rule, scope)
		}
	}
	return object
}

// definitions returns the attributes of blocks such as locals, which hold nothing else.
func (d *decoder) definitions(blocks []*hclsyntax.Block) []*hclsyntax.Attribute {
	var all []*hclsyntax.Attribute
	for _, b := range blocks {
		d.hasLabels(b, 0)
		for _, inner := range b.Body.Blocks {
			d.errorf(inner.TypeRange, "%s holds no blocks: write %s = { ... }", b.Type, inner.Type)
		}
		all = append(all, attributesOf(b.Body)...)
	}
	return all
}

func (d *decoder) describe(v *variable, b *hclsyntax.Block) {
	d.onlyAttributes(b, "type", "default", "description")
	if attribute := b.Body.Attributes["type"]; attribute != nil {
		if kind, diags := typeexpr.TypeConstraint(attribute.Expr); d.report(diags) {
			v.kind = kind
		}
	}
	if attribute := b.Body.Attributes["default"]; attribute != nil {
		d.setDefault(v, attribute.Expr)
	}
	for _, inner := range b.Body.Blocks {
		if inner.Type != "validation" {
			d.errorf(inner.TypeRange, "unknown block %q in variable; only validation is allowed", inner.Type)
			continue
		}
		v.validations = append(v.validations, inner)
	}
}

// setDefault also gives a variable without a type that of its default, if that is a plain one.
func (d *decoder) setDefault(v *variable, expression hcl.Expression) {
	value, _ := d.value(expression, nil)
	if v.kind == cty.DynamicPseudoType && value.Type().IsPrimitiveType() {
		v.kind = value.Type()
	}
	d.set(v, value, expression.Range())
}

func (d *decoder) set(v *variable, value cty.Value, where hcl.Range) {
	converted, err := d.evaluator.Convert(value, v.kind)
	if err != nil {
		d.errorf(where, "wrong value for variable %q: %v", v.name, err)
		converted = cty.DynamicVal
	}
	v.value = &converted
	delete(d.result.Flags, v.name)
}

func (d *decoder) applyInputs(all map[string]*variable, inputs Inputs) {
	find := func(name string, where hcl.Range) *variable {
		if all[name] == nil && !inputs.AllowUndeclared {
			d.errorf(where, "the job declares no variable %q%s", name, suggest.Lazy(name, maps.Keys(all)))
		}
		return all[name]
	}
	for _, name := range slices.Sorted(maps.Keys(inputs.Environment)) {
		if v := all[name]; v != nil {
			d.setFromText(v, "NOMAD_VAR_"+name, inputs.Environment[name])
		}
	}
	for _, file := range inputs.Files {
		attributes, diags := d.evaluator.ParseAttributes(file.Name, file.Text)
		d.report(diags)
		for _, name := range slices.Sorted(maps.Keys(attributes)) {
			if v := find(name, attributes[name].NameRange); v != nil {
				value, _ := d.value(attributes[name].Expr, nil)
				d.set(v, value, attributes[name].Expr.Range())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inputs.Flags)) {
		if v := find(name, hcl.Range{Filename: "-var " + name}); v != nil {
			d.setFromText(v, "-var "+name, inputs.Flags[name])
		}
	}
}

// setFromText takes the text as it is for a plain variable, and as an expression for a list, map or object.
func (d *decoder) setFromText(v *variable, origin, text string) {
	kind := v.kind
	if kind == cty.DynamicPseudoType && v.value != nil {
		kind = v.value.Type()
	}
	where := hcl.Range{Filename: origin}
	value := cty.DynamicVal
	switch {
	case !utf8.ValidString(text): // JSON would replace the bytes, and say nothing
		d.errorf(where, "the value is not UTF-8 text")
	case kind.IsPrimitiveType() || kind == cty.DynamicPseudoType:
		if d.report(d.evaluator.Charge(cty.StringVal(text), where)) {
			value = cty.StringVal(text)
		}
	default:
		expression, diags := d.evaluator.ParseExpression(origin, []byte(text))
		if d.report(diags) {
			value, _ = d.value(expression, nil)
		}
	}
	d.set(v, value, where)
	d.result.Flags[v.name] = text
}

func (d *decoder) validate(name string, rule *hclsyntax.Block, scope *hcl.EvalContext) {
	var verdict struct {
		Condition bool   `hcl:"condition"`
		Message   string `hcl:"error_message"`
	}
	before := len(d.diags)
	d.decodeStruct(block{rule, scope}, "var."+name, reflect.ValueOf(&verdict).Elem())
	judged := !d.stopped && len(d.diags) == before && scope.Variables["var"].GetAttr(name).IsWhollyKnown()
	if judged && !verdict.Condition {
		d.errorf(rule.TypeRange, "variable %q is invalid: %s", name, verdict.Message)
	}
}
