package expr

import (
	"bytes"
	"maps"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"caravan/internal/suggest"
)

// instrument returns an expression in which every node pays for its result. A second call changes nothing.
func (e *Evaluator) instrument(node hclsyntax.Expression) hclsyntax.Expression {
	switch node := node.(type) {
	case nil, metered, reference:
		return node
	case *hclsyntax.ScopeTraversalExpr:
		return metered{e.refer(node), &e.budget}
	case *hclsyntax.IndexExpr:
		// In name[key] only the element is paid for, or a loop over the keys would pay for the whole each time.
		if name, ok := node.Collection.(*hclsyntax.ScopeTraversalExpr); ok {
			node.Collection, node.Key = e.refer(name), e.instrument(node.Key)
			return metered{node, &e.budget}
		}
	}
	for _, child := range children(node) {
		*child = e.instrument(*child)
	}
	return metered{node, &e.budget}
}

func (e *Evaluator) refer(name *hclsyntax.ScopeTraversalExpr) reference {
	return reference{name, spelling(e.sources[name.SrcRange.Filename], name.SrcRange), &e.budget}
}

// children returns the places in a node that hold other expressions.
func children(node hclsyntax.Expression) []*hclsyntax.Expression {
	type places = []*hclsyntax.Expression
	switch n := node.(type) {
	case *hclsyntax.BinaryOpExpr:
		return places{&n.LHS, &n.RHS}
	case *hclsyntax.ConditionalExpr:
		return places{&n.Condition, &n.TrueResult, &n.FalseResult}
	case *hclsyntax.ForExpr:
		return places{&n.CollExpr, &n.KeyExpr, &n.ValExpr, &n.CondExpr}
	case *hclsyntax.FunctionCallExpr:
		return placesIn(n.Args)
	case *hclsyntax.IndexExpr:
		return places{&n.Collection, &n.Key}
	case *hclsyntax.ObjectConsExpr:
		var all places
		for i := range n.Items {
			all = append(all, &n.Items[i].KeyExpr, &n.Items[i].ValueExpr)
		}
		return all
	case *hclsyntax.ObjectConsKeyExpr:
		if _, bare := n.Wrapped.(*hclsyntax.ScopeTraversalExpr); bare {
			return nil // a name, not a reference
		}
		return places{&n.Wrapped}
	case *hclsyntax.ParenthesesExpr:
		return places{&n.Expression}
	case *hclsyntax.RelativeTraversalExpr:
		return places{&n.Source}
	case *hclsyntax.SplatExpr:
		return places{&n.Source, &n.Each}
	case *hclsyntax.TemplateExpr:
		return placesIn(n.Parts)
	case *hclsyntax.TemplateJoinExpr:
		return places{&n.Tuple}
	case *hclsyntax.TemplateWrapExpr:
		return places{&n.Wrapped}
	case *hclsyntax.TupleConsExpr:
		return placesIn(n.Exprs)
	case *hclsyntax.UnaryOpExpr:
		return places{&n.Val}
	}
	return nil
}

func placesIn(list []hclsyntax.Expression) []*hclsyntax.Expression {
	places := make([]*hclsyntax.Expression, len(list))
	for i := range list {
		places[i] = &list[i]
	}
	return places
}

// metered is an expression that pays for its result. Past the budget it is unknown, which ends every loop.
type metered struct {
	hclsyntax.Expression
	budget *budget
}

// Value evaluates the expression if the budget allows.
func (m metered) Value(scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if !m.budget.spend(0) {
		return cty.DynamicVal, nil
	}
	value, diags := m.Expression.Value(scope)
	cost := m.budget.size(value)
	for _, diag := range diags {
		cost += errorCost + valueCost*work(len(diag.Detail))
	}
	if !m.budget.spend(cost) {
		return cty.DynamicVal, nil
	}
	return value, diags
}

// UnwrapExpression lets convert() read its second argument as a type.
func (m metered) UnwrapExpression() hcl.Expression { return m.Expression }

// reference is a name which, unless the file defines it, stands for its own text: the node resolves it.
type reference struct {
	*hclsyntax.ScopeTraversalExpr
	text   string
	budget *budget
}

// Value returns what the name stands for.
func (r reference) Value(scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if scope == nil {
		return r.ScopeTraversalExpr.Value(nil)
	}
	for s := scope; s != nil; s = s.Parent() {
		if root, defined := s.Variables[r.Traversal.RootName()]; defined {
			if diags := r.checkMember(root); diags.HasErrors() {
				return cty.DynamicVal, diags
			}
			return r.ScopeTraversalExpr.Value(scope)
		}
	}
	return cty.StringVal(r.text), nil
}

// checkMember gives a misspelt var.name or local.name the nearest name that exists.
func (r reference) checkMember(root cty.Value) hcl.Diagnostics {
	if len(r.Traversal) < 2 || !root.Type().IsObjectType() {
		return nil
	}
	member, ok := r.Traversal[1].(hcl.TraverseAttr)
	if !ok || root.Type().HasAttribute(member.Name) {
		return nil
	}
	r.budget.spend(hintCost * work(len(root.Type().AttributeTypes())))
	return Errorf(r.SrcRange, "%s.%s is not defined%s", r.Traversal.RootName(), member.Name,
		suggest.Hint(member.Name, maps.Keys(root.Type().AttributeTypes())))
}

// spelling returns a reference inside ${ and }, with the spaces that the author put there.
func spelling(source []byte, where hcl.Range) string {
	start, end := where.Start.Byte, where.End.Byte
	before, after := bytes.TrimRight(source[:start], " "), bytes.TrimLeft(source[end:], " ")
	if bytes.HasSuffix(before, []byte("${")) {
		start = len(before)
		if bytes.HasPrefix(after, []byte("}")) {
			end = len(source) - len(after)
		}
	}
	return "${" + string(source[start:end]) + "}"
}
