package hcljob

import (
	"maps"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"caravan/internal/suggest"
	"caravan/jobspec/expr"
)

// localSet evaluates locals in the order of the file, except that one that is needed sooner comes sooner.
type localSet struct {
	*decoder
	variables cty.Value
	first     map[string]*hclsyntax.Attribute // a name may be defined again, from there on
	started   map[*hclsyntax.Attribute]bool
	values    map[string]cty.Value
}

// locals returns the object that the file calls local.
func (d *decoder) locals(blocks []*hclsyntax.Block, variables cty.Value) cty.Value {
	set := localSet{
		decoder:   d,
		variables: variables,
		first:     map[string]*hclsyntax.Attribute{},
		started:   map[*hclsyntax.Attribute]bool{},
		values:    map[string]cty.Value{},
	}
	definitions := d.definitions(blocks)
	for _, local := range definitions {
		if set.first[local.Name] == nil {
			set.first[local.Name] = local
		}
	}
	for _, local := range definitions {
		if !set.started[local] {
			set.evaluate(local, 0)
		}
	}
	return cty.ObjectVal(set.values)
}

func (s localSet) evaluate(local *hclsyntax.Attribute, depth int) {
	s.started[local] = true
	needed := map[string]cty.Value{}
	for _, reference := range local.Expr.Variables() {
		if reference.RootName() != "local" {
			continue
		}
		if name, named := memberOf(reference); named {
			needed[name] = s.resolve(name, reference.SourceRange(), depth)
		} else if !s.stopped && s.report(s.evaluator.Charge(cty.ObjectVal(s.values), reference.SourceRange())) {
			maps.Copy(needed, s.values) // local[key] may mean any that came before
		}
	}
	scope := s.evaluator.Scope(map[string]cty.Value{"var": s.variables, "local": cty.ObjectVal(needed)})
	s.values[local.Name], _ = s.value(local.Expr, scope)
}

func (s localSet) resolve(name string, where hcl.Range, depth int) cty.Value {
	if value, known := s.values[name]; known {
		return value
	}
	switch local := s.first[name]; {
	case s.stopped:
	case local == nil:
		s.errorf(where, "local.%s is not defined%s", name, suggest.Lazy(name, maps.Keys(s.first)))
	case s.started[local]:
		s.errorf(where, "local.%s depends on itself", name)
	case depth == expr.MaxDepth:
		s.errorf(where, "more than %d locals in a row refer to a later one; define each before its use", expr.MaxDepth)
	default:
		s.evaluate(local, depth+1)
		return s.values[name]
	}
	return cty.DynamicVal
}

// memberOf returns the name in local.name or local["name"].
func memberOf(reference hcl.Traversal) (name string, named bool) {
	if len(reference) < 2 {
		return "", false
	}
	switch step := reference[1].(type) {
	case hcl.TraverseAttr:
		return step.Name, true
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String {
			return step.Key.AsString(), true
		}
	}
	return "", false
}
