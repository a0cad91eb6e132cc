package jobspec

import (
	"cmp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

// maxOperand bounds a regexp or version range, which each node compiles.
const maxOperand = 4096

// level says where a placement rule is written.
type level uint8

const (
	jobLevel level = iota
	groupLevel
	taskLevel
)

// placement gathers the rules of a job, a group and its tasks.
type placement struct {
	constraints []model.Constraint
	affinities  []model.Affinity
	spreads     []model.Spread
}

// fork returns rules that can be added to without changing these.
func (p *placement) fork() placement {
	return placement{slices.Clip(p.constraints), slices.Clip(p.affinities), slices.Clip(p.spreads)}
}

func (p *placement) add(constraints []*api.Constraint, affinities []*api.Affinity, spreads []*api.Spread,
	written level, jobType model.JobType, at place,
) {
	if len(constraints)+len(affinities)+len(spreads) > maxRules {
		at.errorf("constraint", "more than %d constraints, affinities and spreads", maxRules)
		return
	}
	for i, in := range constraints {
		if c, applies := compileConstraint(in, written, at.nth("constraint", i)); applies {
			p.constraints = append(p.constraints, c)
		}
	}
	for i, in := range affinities {
		p.affinities = append(p.affinities, compileAffinity(in, written, at.nth("affinity", i)))
	}
	for i, in := range spreads {
		p.spreads = append(p.spreads, compileSpread(in, at.nth("spread", i)))
	}
	if jobType.PerNode() && len(affinities) > 0 {
		at.errorf("affinity", "a %s job runs on every node that matches; use a constraint", jobType)
	}
	if jobType.PerNode() && len(spreads) > 0 {
		at.errorf("spread", "a %s job runs on every node that matches; remove the block", jobType)
	}
}

func compileConstraint(in *api.Constraint, written level, at place) (c model.Constraint, applies bool) {
	c = model.Constraint{Left: in.LTarget, Right: in.RTarget, JobWide: written == jobLevel}
	c.Operator = oneOf(at, "operator", plainOperator(in.Operand),
		append(comparisons(), model.IsSet, model.IsNotSet, model.DistinctHosts, model.DistinctProperty)...)
	if written == taskLevel && (c.Operator == model.DistinctHosts || c.Operator == model.DistinctProperty) {
		at.errorf("operator", "%s belongs in the group or job, not in a task", c.Operator)
	}
	if c.Operator == model.DistinctHosts {
		at.moot(c.Left != "", "attribute", "distinct_hosts compares nodes, not an attribute")
		wanted, err := strconv.ParseBool(cmp.Or(c.Right, "true"))
		if err != nil {
			at.errorf("value", "must be true or false, not %q", c.Right)
		}
		return c, wanted
	}
	at.require("attribute", c.Left)
	if !isProperty(c.Left) {
		at.errorf("attribute", "%q is not a property of a node; "+propertyForms, c.Left)
	}
	if c.Left != "" && !strings.HasPrefix(c.Left, "$") && !strings.HasPrefix(c.Right, "${") {
		at.warnf("attribute", "%q is plain text, so all nodes match or none does; "+propertyForms, c.Left)
	}
	checkOperand(c, at)
	builtIn := describesBuiltIn(c.Left)
	at.moot(builtIn, "", "every node has services, signals and bridge networks built in")
	return c, !builtIn
}

func compileAffinity(in *api.Affinity, written level, at place) model.Affinity {
	c := model.Constraint{Left: in.LTarget, Right: in.RTarget, JobWide: written == jobLevel}
	c.Operator = oneOf(at, "operator", plainOperator(in.Operand), comparisons()...)
	if !strings.HasPrefix(c.Right, "${") || c.Left == "" { // else the property may stand on the right
		checkPreferred(c.Left, at)
	}
	checkOperand(c, at)
	if *in.Weight == 0 {
		at.errorf("weight", "cannot be 0; a positive weight attracts and a negative one repels")
	}
	return model.Affinity{Constraint: c, Weight: within(at, "weight", int(*in.Weight), -100, 100)}
}

func compileSpread(in *api.Spread, at place) model.Spread {
	checkPreferred(in.Attribute, at)
	spread := model.Spread{Attribute: in.Attribute, Weight: within(at, "weight", int(*in.Weight), 1, 100)}
	values, total := nameSet{}, 0
	for _, target := range in.SpreadTarget {
		values.add(at.named("target", target.Value), "", target.Value)
		spread.Targets = append(spread.Targets, model.SpreadTarget{Value: target.Value, Percent: int(target.Percent)})
		total += int(target.Percent)
	}
	if total > 100 {
		at.errorf("target", "the targets add up to %d percent, which is more than 100", total)
	}
	return spread
}

func comparisons() []model.Operator {
	return []model.Operator{
		model.Equal, model.NotEqual, model.Less, model.LessOrEqual, model.Greater, model.GreaterOrEqual,
		model.Regexp, model.Version, model.Semver, model.SetContains, model.SetContainsAny,
	}
}

// plainOperator reduces an operator's other spellings to one.
func plainOperator(spelling string) string {
	switch spelling {
	case "", "==", "is":
		return string(model.Equal)
	case "not":
		return string(model.NotEqual)
	case api.ConstraintSetContainsAll:
		return string(model.SetContains)
	}
	return spelling
}

func checkOperand(c model.Constraint, at place) {
	switch {
	case c.Operator == model.IsSet || c.Operator == model.IsNotSet:
		if c.Right != "" {
			at.errorf("value", "%s takes no value", c.Operator)
		}
	case c.Operator == model.DistinctProperty:
		if limit, err := strconv.Atoi(cmp.Or(c.Right, "1")); err != nil || limit < 1 {
			at.errorf("value", "must be a number of allocs, 1 or more, not %q", c.Right)
		}
	case c.Right == "" && c.Operator != model.Regexp:
		at.errorf("value", "is required")
	case len(c.Right) > maxOperand:
		at.errorf("value", "is longer than %d bytes", maxOperand)
	case c.Operator == model.Regexp:
		if _, err := syntax.Parse(c.Right, syntax.Perl); err != nil {
			at.errorf("value", "%v", err)
		}
	case c.Operator == model.Semver && strings.Contains(c.Right, "~>"):
		at.errorf("value", `semver has no "~>"; use the operator "version"`)
	case c.Operator == model.Version || c.Operator == model.Semver:
		if _, err := version.NewConstraint(c.Right); err != nil {
			at.errorf("value", `%q is not a version range such as ">= 1.2, < 2"`, c.Right)
		}
	}
}

const propertyForms = "use ${attr.NAME}, ${meta.NAME}, ${node.unique.name}, ${node.datacenter}, ${node.class} or ${node.pool}"

// checkPreferred checks the attribute of an affinity or spread, where one that no node has does no harm.
func checkPreferred(attribute string, at place) {
	at.require("attribute", attribute)
	at.moot(attribute != "" && (!hasReference(attribute) || !isProperty(attribute)), "attribute", "no node has this property; "+propertyForms)
}

// isProperty reports whether an operand is plain text or refers to something that a node can have.
func isProperty(operand string) bool {
	name, isReference := strings.CutPrefix(operand, "${")
	if !isReference {
		return !strings.HasPrefix(operand, "$") // $attr.kernel.name has lost its braces
	}
	name, closed := strings.CutSuffix(name, "}")
	if strings.HasPrefix(name, "attr.") || strings.HasPrefix(name, "meta.") {
		return closed
	}
	_, everyNodeHasIt := (&model.NodeState{Node: &model.Node{}}).Property(name)
	return closed && everyNodeHasIt
}

// describesBuiltIn recognizes the constraints that Nomad's servers add to a job, which come along when it is
// exported from there and would rule out every node here.
func describesBuiltIn(attribute string) bool {
	switch attribute {
	case "${attr.consul.version}", "${attr.nomad.service_discovery}", "${attr.os.signals}", "${attr.vault.version}":
		return true
	}
	return strings.HasPrefix(attribute, "${attr.plugins.cni.version.")
}
