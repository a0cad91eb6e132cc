package scheduler

import (
	"cmp"

	"caravan/model"
)

// A placer finds nodes for the allocs of one version of one group. It works out what it can once for each node, so
// that a pick is one cheap scan.
type placer struct {
	*rules

	sites *sites
	all   []*candidate // in the order of the sites
	open  []*candidate // those that are not excluded

	distinct []*distinctProperty
	spreads  []*spread
	// byIndex is set if the choice depends on the alloc's index. Otherwise full is set while nothing fits.
	byIndex, full bool
}

// A candidate is a node as a placer sees it.
type candidate struct {
	*site

	at       int            // its place among all candidates
	excluded *model.Refusal // why it takes no alloc, whatever room it has
	refused  bool           // it has turned an offer down just now
	affinity float64

	replicas int // the group's allocs that are to stay here
	// These count the allocs that distinct_hosts minds, like the site's two rooms.
	neighboursNow, neighboursSoon int

	fitsNow, fitsSoon bool
	load              float64
}

// A request is what is particular to one alloc in the choice of its node.
type request struct {
	index     int
	only      model.NodeID    // if set, no other node will do
	among     []model.NodeID  // if set, it must be one of these
	not       []model.NodeID  // it must be none of these
	spokenFor []model.NodeID  // nor of these, which other slots need
	sticky    model.NodeID    // has what the previous alloc left, which is nice to have
	failures  []model.Attempt // whose nodes to avoid
	// prepared have been asked to get ready for the alloc, and unprepared have failed to.
	prepared, unprepared []model.NodeID
	afterStop            bool // the alloc waits for another to end, wherever it goes

	// These go into the placement; see there.
	from    model.NodeID
	volumes []string
	stays   bool
}

// placerFor returns the group's placer, made anew if the last was for another version.
func (g *groupReconciler) placerFor(version *model.Job) *placer {
	if g.placer != nil && g.placer.job == version {
		return g.placer
	}
	if g.sites == nil {
		g.sites = g.surveySites()
	}
	p := newPlacer(g.rulesFor(version), g.sites)
	for id, refused := range g.refusals {
		if c := p.on(id); g.refusalStands(refused) {
			c.excluded, c.refused = cmp.Or(c.excluded, refused.Report.Refusal), true
		}
	}
	for _, m := range g.members {
		if !m.withdrawn && m.present() && !m.Ended() && !m.Refused() {
			p.meet(m)
		}
	}
	for _, c := range p.all {
		if c.excluded == nil {
			p.open = append(p.open, c)
		}
		if c.excluded == nil || c.node.Control.Drain != nil {
			p.refresh(c)
		}
	}
	g.placer = p
	return p
}

func newPlacer(rules *rules, sites *sites) *placer {
	p := &placer{rules: rules, sites: sites, all: make([]*candidate, len(sites.list))}
	p.byIndex = len(rules.group.StorageOf(0)) > 0
	backing := make([]candidate, len(sites.list))
	for i := range backing {
		site := &sites.list[i]
		backing[i] = candidate{site: site, at: i, excluded: rules.excludes(site.node)}
		p.all[i] = &backing[i]
	}
	for _, affinity := range rules.group.Affinities {
		wish := matcher{Constraint: affinity.Constraint}
		for _, c := range p.all {
			if c.excluded == nil && wish.matches(c.node) {
				c.affinity += float64(affinity.Weight)
			}
		}
	}
	for _, constraint := range rules.properties {
		p.distinct = append(p.distinct, newDistinctProperty(constraint, p.all))
	}
	for _, wish := range rules.group.Spreads {
		p.spreads = append(p.spreads, newSpread(wish, rules.group.Count, p.all))
	}
	return p
}

func (p *placer) on(node model.NodeID) *candidate { return p.all[p.sites.index[node]] }

// meet counts one of the job's allocs that has not ended.
func (p *placer) meet(m *member) {
	c := p.on(m.Node)
	if p.spans(p.hosts, m.Group) {
		c.neighboursNow++
		if m.live() {
			c.neighboursSoon++
		}
	}
	switch {
	case !m.live() || m.leaving():
	case m.Group == p.group.Name:
		p.tally(c, +1)
	default:
		for _, d := range p.distinct {
			if d.JobWide {
				d.add(c, +1)
			}
		}
	}
}

// tally counts an alloc of the group that is to stay on a node, or with -1, no longer is.
func (p *placer) tally(c *candidate, sign int) {
	c.replicas += sign
	for _, d := range p.distinct {
		d.add(c, sign)
	}
	for _, s := range p.spreads {
		s.add(c, sign)
	}
	p.full = p.full && sign > 0
}

// weigh, with -1, reckons without one of the group's serving allocs from the moment that it has ended. With +1 it
// takes that back.
func (p *placer) weigh(m *member, sign int) {
	c := p.on(m.Node)
	if !m.leaving() {
		p.tally(c, sign)
	}
	c.neighboursSoon += sign
	c.soon.add(m.grant(), sign)
	p.full = false
	p.refresh(c)
}

// reserve keeps room on a node for an alloc that starts when another has ended.
func (p *placer) reserve(c *candidate) {
	p.tally(c, +1)
	c.neighboursSoon++
	c.soon.add(p.asks, +1)
	p.refresh(c)
}

// occupy takes room on a node for an alloc that is offered now.
func (p *placer) occupy(c *candidate) {
	c.neighboursNow++
	c.now.add(p.asks, +1)
	p.reserve(c)
}

func (p *placer) refresh(c *candidate) {
	c.fitsSoon = (p.hosts == nil || c.neighboursSoon == 0) && c.soon.lacks(p.rules) == nil
	c.fitsNow = c.fitsSoon && (p.hosts == nil || c.neighboursNow == 0) && c.now.lacks(p.rules) == nil
	c.load = c.soon.load(p.asks.Resources)
}

// field returns those of some candidates that a request may go to.
func (p *placer) field(req request, candidates []*candidate) []*candidate {
	ids := req.among
	if req.only != "" {
		ids = []model.NodeID{req.only}
	}
	if ids == nil {
		return candidates
	}
	var field []*candidate
	for _, id := range ids {
		if _, known := p.sites.index[id]; known {
			field = append(field, p.on(id))
		}
	}
	return field
}

// excluded says why a node takes no such request, whatever room it has.
func (p *placer) excluded(c *candidate, req *request) *model.Refusal {
	if req.stays && c.excluded != nil && !c.refused {
		return p.excludes(withoutDrain(c.node))
	}
	return c.excluded
}

// pick returns the best node that has room for an alloc now or soon, or nil.
func (p *placer) pick(req request) *candidate {
	if p.full {
		return nil
	}
	for _, s := range p.spreads {
		s.rescore()
	}
	var best rank
	for _, c := range p.field(req, p.open) {
		if !c.fitsSoon || p.excluded(c, &req) != nil {
			continue
		}
		if rank := p.rank(c, &req); (best.candidate == nil || rank.beats(best)) && p.admits(c, &req) {
			best = rank
		}
	}
	p.full = best.candidate == nil && req.only == "" && !p.byIndex
	return best.candidate
}

// admits runs the checks whose outcome is not kept with the candidate.
func (p *placer) admits(c *candidate, req *request) bool {
	for _, d := range p.distinct {
		if !d.admits(c) {
			return false
		}
	}
	return !p.byIndex || p.lacksData(c.node, req) == nil
}

// pickInsteadOf returns where an alloc could be placed once another has ended, or nil.
func (p *placer) pickInsteadOf(m *member, req request) *candidate {
	p.weigh(m, -1)
	defer p.weigh(m, +1)
	return p.pick(req)
}

// isDistinct reports whether a serving alloc meets the distinct constraints where it is.
func (p *placer) isDistinct(m *member) bool {
	p.weigh(m, -1)
	defer p.weigh(m, +1)
	c := p.on(m.Node)
	return (p.hosts == nil || c.neighboursSoon == 0) && p.admits(c, &request{index: m.Index})
}

// refusalOf says why a node cannot take an alloc, or returns nil if it can.
func (p *placer) refusalOf(c *candidate, req request) *model.Refusal {
	if refusal := cmp.Or(p.excluded(c, &req), p.lacksData(c.node, &req)); refusal != nil {
		return refusal
	}
	if p.hosts != nil && c.neighboursSoon > 0 {
		return sharesHost()
	}
	for _, d := range p.distinct {
		if !d.admits(c) {
			return d.refusal(c)
		}
	}
	return c.soon.lacks(p.rules)
}
