package scheduler

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	goversion "github.com/hashicorp/go-version"

	"caravan/model"
)

// resolve returns the value of one side of a constraint: a property of the node if it is a ${...} reference, and
// otherwise itself.
func resolve(target string, node *model.NodeState) (value string, ok bool) {
	if name, isReference := strings.CutPrefix(target, "${"); isReference && strings.HasSuffix(name, "}") {
		return node.Property(name[:len(name)-1])
	}
	return target, true
}

// A matcher tests nodes against one constraint or affinity. Nodes are much alike, so it remembers the outcome of
// the comparisons that take parsing.
type matcher struct {
	model.Constraint

	outcomes map[[2]string]bool
	patterns map[string]*regexp.Regexp
}

func (m *matcher) matches(node *model.NodeState) bool {
	left, hasLeft := resolve(m.Left, node)
	right, hasRight := resolve(m.Right, node)
	switch m.Operator {
	case model.IsSet:
		return hasLeft
	case model.IsNotSet:
		return !hasLeft
	case model.Equal:
		return hasLeft && hasRight && left == right
	case model.NotEqual:
		return hasLeft != hasRight || left != right
	default:
		return hasLeft && hasRight && m.remembered(left, right)
	}
}

func (m *matcher) remembered(left, right string) bool {
	outcome, known := m.outcomes[[2]string{left, right}]
	if !known {
		if m.outcomes == nil {
			m.outcomes, m.patterns = map[[2]string]bool{}, map[string]*regexp.Regexp{}
		}
		outcome = m.holds(left, right)
		m.outcomes[[2]string{left, right}] = outcome
	}
	return outcome
}

func (m *matcher) holds(left, right string) bool {
	switch m.Operator {
	case model.Regexp:
		if m.patterns[right] == nil {
			m.patterns[right], _ = regexp.Compile(right) // only a node's own property can be malformed here
		}
		return m.patterns[right] != nil && m.patterns[right].MatchString(left)
	case model.Version:
		return inVersionRange(left, right)
	case model.Semver:
		return inSemverRange(left, right)
	case model.SetContains:
		have := splitSet(left)
		return !slices.ContainsFunc(splitSet(right), func(item string) bool { return !slices.Contains(have, item) })
	case model.SetContainsAny:
		have := splitSet(left)
		return slices.ContainsFunc(splitSet(right), func(item string) bool { return slices.Contains(have, item) })
	default:
		return satisfies(m.Operator, compareValues(left, right))
	}
}

// satisfies reports whether the outcome of a comparison is what an operator asks for.
func satisfies(operator model.Operator, order int) bool {
	switch operator {
	case model.Equal:
		return order == 0
	case model.NotEqual:
		return order != 0
	case model.Less:
		return order < 0
	case model.LessOrEqual:
		return order <= 0
	case model.Greater:
		return order > 0
	case model.GreaterOrEqual:
		return order >= 0
	default:
		return false
	}
}

// compareValues compares as integers if both sides are, else as decimals if both are, and else as text.
func compareValues(left, right string) int {
	if l, err := strconv.ParseInt(left, 10, 64); err == nil {
		if r, err := strconv.ParseInt(right, 10, 64); err == nil {
			return cmp.Compare(l, r)
		}
	}
	if l, err := strconv.ParseFloat(left, 64); err == nil {
		if r, err := strconv.ParseFloat(right, 64); err == nil {
			return cmp.Compare(l, r)
		}
	}
	return cmp.Compare(left, right)
}

func splitSet(list string) []string {
	items := strings.Split(list, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}

func inVersionRange(value, bounds string) bool {
	version, err := goversion.NewVersion(value)
	if err != nil {
		return false
	}
	constraints, err := goversion.NewConstraint(bounds)
	return err == nil && constraints.Check(version)
}

// inSemverRange differs from inVersionRange in that a pre-release is ordered like any other version, as Semantic
// Versioning 2.0 has it, where go-version's constraints would rule it out.
func inSemverRange(value, bounds string) bool {
	version, err := goversion.NewVersion(value)
	if err != nil {
		return false
	}
	for _, bound := range splitSet(bounds) {
		number := strings.TrimLeft(bound, "<>=!")
		operator := cmp.Or(model.Operator(bound[:len(bound)-len(number)]), model.Equal)
		limit, err := goversion.NewSemver(strings.TrimSpace(number))
		if err != nil || !satisfies(operator, version.Compare(limit)) {
			return false
		}
	}
	return true
}

// matchesWildcard reports whether a name matches a pattern in which * stands for any run of characters.
func matchesWildcard(pattern, name string) bool {
	first, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, first)
	for ok {
		var part string
		part, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}
