package hcljob

import (
	"cmp"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/nomad/api"

	"caravan/jobspec/expr"
)

// shorthands let a constraint or affinity give operator and value at once, as in regexp = "^web".
type shorthands struct {
	SetContains    string `hcl:"set_contains,optional"`
	SetContainsAll string `hcl:"set_contains_all,optional"`
	SetContainsAny string `hcl:"set_contains_any,optional"`
	Regexp         string `hcl:"regexp,optional"`
	Semver         string `hcl:"semver,optional"`
	Version        string `hcl:"version,optional"`
}

// expand sets the operator and value from the first shorthand that is given.
func (s *shorthands) expand(operator, value *string) {
	*operator = cmp.Or(*operator, "=")
	for _, short := range []struct{ operator, value string }{
		{api.ConstraintSetContains, s.SetContains},
		{api.ConstraintSetContainsAll, s.SetContainsAll},
		{api.ConstraintSetContainsAny, s.SetContainsAny},
		{api.ConstraintRegex, s.Regexp},
		{api.ConstraintSemver, s.Semver},
		{api.ConstraintVersion, s.Version},
	} {
		if short.value != "" {
			*operator, *value = short.operator, short.value
			return
		}
	}
}

func (s *shorthands) finishAffinity(a *api.Affinity) { s.expand(&a.Operand, &a.RTarget) }

type constraintExtra struct {
	shorthands
	DistinctHosts    *bool  `hcl:"distinct_hosts,optional"`
	DistinctProperty string `hcl:"distinct_property,optional"`
	IsSet            string `hcl:"is_set,optional"`
	IsNotSet         string `hcl:"is_not_set,optional"`
}

func (e *constraintExtra) finish(c *api.Constraint, where hcl.Range) hcl.Diagnostics {
	// Nomad reads these four in a constraint and drops them. The same file must give the same job here.
	dropped := cmp.Or(e.SetContainsAll, e.SetContainsAny, e.IsSet, e.IsNotSet) != ""
	e.SetContainsAll, e.SetContainsAny = "", ""

	e.expand(&c.Operand, &c.RTarget)
	if e.DistinctHosts != nil {
		c.Operand, c.RTarget = api.ConstraintDistinctHosts, strconv.FormatBool(*e.DistinctHosts)
	}
	if e.DistinctProperty != "" {
		c.Operand, c.LTarget = api.ConstraintDistinctProperty, e.DistinctProperty
	}
	if !dropped {
		return nil
	}
	warning := expr.Errorf(where, "set_contains_all, set_contains_any, is_set and is_not_set have no effect "+
		`as settings of a constraint; write operator = "NAME"`)
	warning[0].Severity = hcl.DiagWarning
	return warning
}
