package scheduler

import (
	"slices"
	"strconv"

	"caravan/model"
)

// A valueCounts counts allocs by the value that their nodes have for one property.
type valueCounts struct {
	valueOf []int // for each candidate, an index into values; -1 if it lacks the property
	values  []string
	counts  []int
}

// newValueCounts sorts candidates by a property. Values that bucket maps to the same name are counted as one.
func newValueCounts(property string, candidates []*candidate, bucket func(value string) string) valueCounts {
	c := valueCounts{valueOf: make([]int, len(candidates))}
	seen := map[string]int{}
	for i, candidate := range candidates {
		value, ok := resolve(property, candidate.node)
		if !ok {
			c.valueOf[i] = -1
			continue
		}
		value = bucket(value)
		if _, known := seen[value]; !known {
			seen[value] = len(c.values)
			c.values = append(c.values, value)
		}
		c.valueOf[i] = seen[value]
	}
	c.counts = make([]int, len(c.values))
	return c
}

func (c *valueCounts) add(on *candidate, n int) {
	if value := c.valueOf[on.at]; value >= 0 {
		c.counts[value] += n
	}
}

// A distinctProperty limits how many allocs may share one value of a property.
type distinctProperty struct {
	model.Constraint
	valueCounts

	limit int
}

func newDistinctProperty(constraint model.Constraint, candidates []*candidate) *distinctProperty {
	limit, _ := strconv.Atoi(constraint.Right) // empty means one, and anything else was refused at submit
	return &distinctProperty{
		Constraint:  constraint,
		valueCounts: newValueCounts(constraint.Left, candidates, func(value string) string { return value }),
		limit:       max(limit, 1),
	}
}

func (d *distinctProperty) admits(c *candidate) bool {
	value := d.valueOf[c.at]
	return value >= 0 && d.counts[value] < d.limit
}

func (d *distinctProperty) refusal(c *candidate) *model.Refusal {
	reason := string(model.DistinctProperty) + ": " + d.Left
	value := d.valueOf[c.at]
	if value < 0 {
		return ruledOut(reason, "it has no %s, which distinct_property needs", d.Left)
	}
	return ruledOut(reason, "its %s is %q, and distinct_property allows no more than %d there", d.Left, d.values[value], d.limit)
}

// otherValues is the target for all values that no other target names.
const otherValues = "*"

// A spread scores nodes by how far their value of a property is from its share of the allocs: up to its weight for
// a value that has none yet, and down to minus its weight for one that should get no more.
type spread struct {
	valueCounts

	weight float64
	shares []float64 // how many allocs each value should have; nil for an even spread
	scores []float64
}

func newSpread(wish model.Spread, total int, candidates []*candidate) *spread {
	percents, named := map[string]int{}, 0
	for _, target := range wish.Targets {
		percents[target.Value] = target.Percent
		named += target.Percent
	}
	s := &spread{weight: float64(wish.Weight)}
	s.valueCounts = newValueCounts(wish.Attribute, candidates, func(value string) string {
		if _, targeted := percents[value]; targeted || len(percents) == 0 {
			return value
		}
		return otherValues
	})
	s.scores = make([]float64, len(s.values))
	if len(percents) > 0 {
		if _, stated := percents[otherValues]; !stated {
			percents[otherValues] = 100 - named
		}
		for _, value := range s.values {
			s.shares = append(s.shares, float64(percents[value]*total)/100)
		}
	}
	return s
}

// rescore brings the scores in line with the counts.
func (s *spread) rescore() {
	if len(s.counts) == 0 {
		return
	}
	least, most := slices.Min(s.counts), slices.Max(s.counts)
	for value, n := range s.counts {
		switch {
		case s.shares == nil:
			s.scores[value] = s.weight * (1 - float64(n-least)/float64(max(most-least, 1)))
		case s.shares[value] <= 0:
			s.scores[value] = -s.weight
		default:
			// The next alloc's midpoint is measured against the share, which rounds shares to the nearest count.
			// The score nears minus the weight, but never reaches it.
			s.scores[value] = s.weight * (2*s.shares[value]/(s.shares[value]+float64(n)+0.5) - 1)
		}
	}
}

func (s *spread) score(c *candidate) float64 {
	if value := s.valueOf[c.at]; value >= 0 {
		return s.scores[value]
	}
	return -s.weight
}
