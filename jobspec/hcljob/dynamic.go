package hcljob

import (
	"iter"
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"caravan/internal/suggest"
)

// blocksIn yields the blocks inside a block, with each dynamic block replaced by its copies.
// Copies are made one at a time, so that a runaway loop meets the budget before it takes memory.
func (d *decoder) blocksIn(parent block) iter.Seq[block] {
	return func(yield func(block) bool) {
		for _, b := range parent.Body.Blocks {
			copies := slices.Values([]block{{b, parent.scope}})
			if b.Type == "dynamic" {
				copies = d.copiesOf(b, parent.scope)
			}
			for c := range copies {
				if !d.report(d.evaluator.ChargeBlock(c.Block)) || !d.labelsFit(c.Block) || !yield(c) {
					return
				}
			}
		}
	}
}

func (d *decoder) copiesOf(dynamic *hclsyntax.Block, scope *hcl.EvalContext) iter.Seq[block] {
	return func(yield func(block) bool) {
		if !d.hasLabels(dynamic, 1) || !d.wellFormed(dynamic) {
			return
		}
		iterator := d.iteratorOf(dynamic)
		forEach := dynamic.Body.Attributes["for_each"].Expr
		collection, ok := d.value(forEach, scope)
		if !ok {
			return
		}
		if collection.IsNull() || !collection.CanIterateElements() {
			d.errorf(forEach.Range(), "for_each needs a list, set or map")
			return
		}
		for key, value := range collection.Elements() {
			inner := scope.NewChild()
			inner.Variables = map[string]cty.Value{iterator: cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})}
			content := *dynamic.Body.Blocks[0]
			content.Type, content.TypeRange = dynamic.Labels[0], dynamic.TypeRange
			if labels := dynamic.Body.Attributes["labels"]; labels != nil {
				names, ok := d.value(labels.Expr, inner)
				if !ok {
					return
				}
				d.assign(names, reflect.ValueOf(&content.Labels).Elem(), "labels", labels.Expr.Range())
			}
			if !yield(block{&content, inner}) {
				return
			}
		}
	}
}

func (d *decoder) wellFormed(dynamic *hclsyntax.Block) bool {
	body := dynamic.Body
	ok := d.onlyAttributes(dynamic, "for_each", "iterator", "labels")
	if body.Attributes["for_each"] == nil || len(body.Blocks) != 1 ||
		body.Blocks[0].Type != "content" || len(body.Blocks[0].Labels) > 0 {
		d.errorf(dynamic.TypeRange, "a dynamic block needs for_each and one block, content { ... }")
		return false
	}
	return ok
}

func (d *decoder) iteratorOf(dynamic *hclsyntax.Block) string {
	attribute := dynamic.Body.Attributes["iterator"]
	if attribute == nil {
		return dynamic.Labels[0]
	}
	name := hcl.ExprAsKeyword(attribute.Expr)
	if name == "" {
		d.errorf(attribute.Expr.Range(), "iterator is a bare name, without quotes")
	}
	return name
}

// onlyAttributes reports each attribute of a block that is not among the valid ones.
func (d *decoder) onlyAttributes(b *hclsyntax.Block, valid ...string) (ok bool) {
	ok = true
	for _, attribute := range attributesOf(b.Body) {
		if name := attribute.Name; !slices.Contains(valid, name) {
			d.errorf(attribute.NameRange, "unknown setting %q in %s%s", name, b.Type, suggest.Lazy(name, slices.Values(valid)))
			ok = false
		}
	}
	return ok
}
