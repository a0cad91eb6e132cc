package model

// Operator is the comparison that a constraint or affinity makes.
type Operator string

// The operators. Their other spellings are reduced to these when a job is compiled.
const (
	Equal            Operator = "="
	NotEqual         Operator = "!="
	Less             Operator = "<"
	LessOrEqual      Operator = "<="
	Greater          Operator = ">"
	GreaterOrEqual   Operator = ">="
	Regexp           Operator = "regexp"
	Version          Operator = "version"
	Semver           Operator = "semver"
	SetContains      Operator = "set_contains"
	SetContainsAny   Operator = "set_contains_any"
	IsSet            Operator = "is_set"
	IsNotSet         Operator = "is_not_set"
	DistinctHosts    Operator = "distinct_hosts"
	DistinctProperty Operator = "distinct_property"
)

// Constraint rules nodes out. Either side may be a ${...} reference to a property of the node.
type Constraint struct {
	Left     string
	Operator Operator
	Right    string
	// JobWide is set if it was written at the job's level, where the distinct operators span all groups.
	JobWide bool
}

// String returns the constraint as Nomad's placement failures name it.
func (c Constraint) String() string { return c.Left + " " + string(c.Operator) + " " + c.Right }

// Affinity draws allocs to the nodes that match it or, with a negative weight, away from them.
type Affinity struct {
	Constraint
	Weight int
}

// Spread shares allocs out over the values of a node property: evenly, unless it has targets.
type Spread struct {
	Attribute string
	Weight    int
	Targets   []SpreadTarget
}

// SpreadTarget is the share of allocs wanted on one value.
type SpreadTarget struct {
	Value   string
	Percent int
}
