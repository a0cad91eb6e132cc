package admission

import (
	"net/netip"

	"caravan/model"
)

const thisNode model.NodeID = "n1"

// mapRecords is the cluster's state as a transcript has made it. Each job has one version, with one group.
type mapRecords struct {
	node       *model.NodeState
	jobs       map[model.JobKey]*model.Job
	terms      map[model.JobKey]model.Term
	placements map[model.AllocID]*model.Placement
	reports    map[model.AllocID]*model.Report
}

func newMapRecords() *mapRecords {
	return &mapRecords{
		node: &model.NodeState{
			Node: &model.Node{
				ID: thisNode, Datacenter: "dc1", Phase: model.Serving, Schema: model.CurrentSchema,
				Total:        model.Resources{CPU: 1000, Cores: 1, MemoryMB: 1000, DiskMB: 1000},
				DynamicPorts: model.PortRange{Min: 20000, Max: 20099},
				HostNetworks: map[string]netip.Addr{model.DefaultHostNetwork: netip.MustParseAddr("10.0.0.1")},
				Drivers:      map[model.DriverName]model.DriverStatus{model.RawExec: {Detected: true, Healthy: true}},
			},
			Control: new(model.NodeControl), Health: new(model.NodeHealth),
		},
		jobs: map[model.JobKey]*model.Job{}, terms: map[model.JobKey]model.Term{},
		placements: map[model.AllocID]*model.Placement{}, reports: map[model.AllocID]*model.Report{},
	}
}

func (r *mapRecords) Node(model.NodeID) *model.NodeState           { return r.node }
func (r *mapRecords) Job(key model.JobKey) *model.Job              { return r.jobs[key] }
func (r *mapRecords) Evaluations(model.JobKey) []*model.Evaluation { return nil }
func (r *mapRecords) Report(id model.AllocID) *model.Report        { return r.reports[id] }

func (r *mapRecords) Children(parent model.JobKey) (children []*model.Job) {
	for key, job := range r.jobs {
		if key != parent && key.Family() == parent {
			children = append(children, job)
		}
	}
	return children
}

func (r *mapRecords) Stewardship(key model.JobKey) *model.Stewardship {
	if term := r.terms[key.Family()]; term != 0 {
		return &model.Stewardship{Term: term}
	}
	return nil
}

func (r *mapRecords) Alloc(id model.AllocID) *model.Alloc {
	if p := r.placements[id]; p != nil {
		return &model.Alloc{Placement: p, Spec: r.jobs[p.Job], Report: r.reports[id]}
	}
	return nil
}

func (r *mapRecords) Allocs(job model.JobKey) []*model.Alloc {
	return r.allocsWhere(func(p *model.Placement) bool { return p.Job == job })
}

func (r *mapRecords) AllocsOn(node model.NodeID) []*model.Alloc {
	return r.allocsWhere(func(p *model.Placement) bool { return p.Node == node })
}

func (r *mapRecords) allocsWhere(matches func(*model.Placement) bool) (allocs []*model.Alloc) {
	for id, p := range r.placements {
		if matches(p) {
			allocs = append(allocs, r.Alloc(id))
		}
	}
	return allocs
}

func (r *mapRecords) Reports(node model.NodeID) (reports []*model.Report) {
	for _, report := range r.reports {
		if report.Node == node {
			reports = append(reports, report)
		}
	}
	return reports
}
