package overview

import (
	"cmp"
	"slices"

	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// gatherWaitingForData returns the allocs, on any node, that are placed and do not have their data yet.
func gatherWaitingForData(v *store.View, nodes []*model.NodeState) (allocs []*model.Alloc) {
	for _, node := range nodes {
		for _, report := range v.Reports(node.ID) {
			if report.Waiting != "" && report.Cause == "" && report.Live() {
				if a := v.Alloc(report.Alloc); a != nil && a.Stop == nil {
					allocs = append(allocs, a)
				}
			}
		}
	}
	slices.SortFunc(allocs, func(a, b *model.Alloc) int { return cmp.Or(compareAllocs(a, b), cmp.Compare(a.ID, b.ID)) })
	return allocs[:min(len(allocs), wire.MaxListed)]
}

func (o *Overview) moves() (moves []wire.Move) {
	for _, a := range o.waitingForData {
		if a.Report.Transfer != nil {
			moves = append(moves, wire.Move{
				Alloc: a.ID, Namespace: a.Job.Namespace, Name: a.Name(),
				From: o.nodeName(a.From), To: o.nodeName(a.Node), Transfer: *a.Report.Transfer,
			})
		}
	}
	return moves
}

func (o *Overview) nodeName(id model.NodeID) string {
	if at := slices.IndexFunc(o.Nodes, func(n *model.NodeState) bool { return n.ID == id }); at >= 0 {
		return o.Nodes[at].Name
	}
	return model.Short(id)
}
