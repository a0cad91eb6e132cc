package store

import (
	"slices"

	"caravan/model"
)

// changeAlloc stores or removes one half of an alloc, and keeps its node's usage and the catalog in step.
func (v *View) changeAlloc(change Change) {
	entry := v.allocs[change.Alloc]
	if entry == nil {
		entry = new(allocEntry)
	}
	if change.Kind == KindPlacement {
		entry.placement = as[model.Placement](change.New)
	} else {
		entry.report, entry.heard = as[model.Report](change.New), v.now()
	}
	v.join(entry)

	listed := entry
	if entry.placement == nil && entry.report == nil {
		listed = nil
	}
	node := v.node(change.Node)
	assign(&v.allocs, change.Alloc, listed)
	assign(&v.job(change.Job).allocs, change.Alloc, listed)
	assign(&node.allocs, change.Alloc, listed)

	v.recount(entry, node)
	v.changeCatalog(change.Job, change.Node, change.Alloc, entry.joined)
}

func (v *View) join(entry *allocEntry) {
	entry.joined = nil
	if p := entry.placement; p != nil {
		if spec := v.peek(p.Job).versions[p.Revision]; spec != nil && spec.Group(p.Group) != nil {
			entry.joined = &model.Alloc{Placement: p, Spec: spec, Report: entry.report, Heard: entry.heard}
		}
	}
}

// recount brings a node's usage into line with what one of its allocs takes up.
func (v *View) recount(entry *allocEntry, node *nodeEntry) {
	was, is := entry.counted, v.holds(entry)
	entry.counted = is
	if sameGrant(was, is) {
		return
	}
	node.edit(func(state *model.NodeState) {
		if was != nil {
			state.Usage = state.Usage.Without(*was)
		}
		if is != nil {
			state.Usage = state.Usage.With(*is)
		}
	})
}

// holds returns what an alloc takes up on its node, or nil. An offer whose job is gone will never be answered.
func (v *View) holds(e *allocEntry) *model.Grant {
	switch {
	case e.report != nil && e.report.Live():
		return &e.report.Grant
	case e.report == nil && e.joined != nil && v.Job(e.placement.Job) != nil:
		return &e.placement.Asks
	default:
		return nil
	}
}

func sameGrant(a, b *model.Grant) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Resources == b.Resources && slices.Equal(a.Ports, b.Ports) && slices.Equal(a.CoreIDs, b.CoreIDs)
}

// Alloc returns an alloc, or nil. It may be one that is not Listed.
func (v *View) Alloc(id model.AllocID) *model.Alloc {
	if entry := v.allocs[id]; entry != nil {
		return entry.joined
	}
	return nil
}

// Allocs lists a job's allocs, including those that are not Listed.
func (v *View) Allocs(job model.JobKey) []*model.Alloc { return joined(v.peek(job).allocs) }

// AllocsOn lists the allocs placed on a node, including those that are not Listed.
func (v *View) AllocsOn(node model.NodeID) []*model.Alloc {
	if entry := v.nodes[node]; entry != nil {
		return joined(entry.allocs)
	}
	return nil
}

// AllAllocs lists the allocs of all jobs, including those that are not Listed.
func (v *View) AllAllocs() []*model.Alloc { return joined(v.allocs) }

func joined(entries map[model.AllocID]*allocEntry) []*model.Alloc {
	allocs := make([]*model.Alloc, 0, len(entries))
	for _, entry := range entries {
		if entry.joined != nil {
			allocs = append(allocs, entry.joined)
		}
	}
	return allocs
}

// Report returns a node's word on an alloc, even one whose job has been purged, or nil.
func (v *View) Report(id model.AllocID) *model.Report {
	if entry := v.allocs[id]; entry != nil {
		return entry.report
	}
	return nil
}

// Reports lists a node's reports.
func (v *View) Reports(node model.NodeID) []*model.Report {
	var reports []*model.Report
	if entry := v.nodes[node]; entry != nil {
		for _, alloc := range entry.allocs {
			if alloc.report != nil {
				reports = append(reports, alloc.report)
			}
		}
	}
	return reports
}

// Remnants lists the allocs whose tasks have yet to end though their job was purged. Only their reports are left.
func (v *View) Remnants() (reports []*model.Report) {
	for _, node := range v.Nodes() {
		for _, report := range v.Reports(node.ID) {
			if report.Live() && v.Alloc(report.Alloc) == nil && !node.Control.Forgotten {
				reports = append(reports, report)
			}
		}
	}
	return reports
}

// Strays lists a job's placements whose version is not here.
func (v *View) Strays(job model.JobKey) []*model.Placement {
	var strays []*model.Placement
	for _, entry := range v.peek(job).allocs {
		if entry.placement != nil && entry.joined == nil {
			strays = append(strays, entry.placement)
		}
	}
	return strays
}
