package scheduler

import (
	"slices"

	"caravan/model"
)

// The drawbacks of a node, the least first. Each outweighs all before it together, and any score.
const (
	mustWait     = 1 << iota // has room only once an alloc has ended
	failedBefore             // an earlier alloc of this line failed there
	isBusy
	notAsked // another node has been asked to get ready for the alloc
	cannotPrepare
	hasReplica
	failedLast // the alloc that is being rescheduled failed there
	lacksData  // is not the node that has the sticky disk
)

// A rank says how well a node suits one alloc.
type rank struct {
	*candidate

	drawbacks uint
	score     float64 // the weights of the affinities and spreads that it meets
	crowd     int
}

func (p *placer) rank(c *candidate, req *request) rank {
	r := rank{candidate: c, score: c.affinity}
	if !c.fitsNow && !req.afterStop {
		r.drawbacks |= mustWait
	}
	if c.node.Health.Pressure != model.Calm {
		r.drawbacks |= isBusy
	}
	if c.replicas > 0 && p.job.Type == model.Service {
		r.drawbacks |= hasReplica
		r.crowd = c.replicas
	} else if c.replicas > 0 {
		// Batch work takes every node once, and then goes by load, so that a large node gets the larger share.
		r.crowd = 1
	}
	if req.sticky != "" && req.sticky != c.node.ID {
		r.drawbacks |= lacksData
	}
	if req.prepared != nil && !slices.Contains(req.prepared, c.node.ID) {
		r.drawbacks |= notAsked
	}
	if slices.Contains(req.unprepared, c.node.ID) {
		r.drawbacks |= cannotPrepare
	}
	for i := range req.failures {
		switch {
		case req.failures[i].Node != c.node.ID:
		case i == len(req.failures)-1:
			r.drawbacks |= failedLast
		default:
			r.drawbacks |= failedBefore
		}
	}
	for _, s := range p.spreads {
		r.score += s.score(c)
	}
	return r
}

// beats reports whether a rank is strictly better. Among equals, the first by name is picked.
func (r rank) beats(other rank) bool {
	switch {
	case r.drawbacks != other.drawbacks:
		return r.drawbacks < other.drawbacks
	case r.score != other.score:
		return r.score > other.score
	case r.crowd != other.crowd:
		return r.crowd < other.crowd
	default:
		return r.load < other.load
	}
}
