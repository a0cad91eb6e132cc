package api

import (
	"caravan/api/internal/call"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// remnants lists the allocs whose tasks have yet to end though their job was purged. Only their reports are left.
func remnants(v *store.View) (reports []*model.Report) {
	for _, node := range v.Nodes() {
		for _, report := range v.Reports(node.ID) {
			if report.Live() && v.Alloc(report.Alloc) == nil && !node.Control.Forgotten {
				reports = append(reports, report)
			}
		}
	}
	return reports
}

func (s *Server) jobRemnants(c *call.Call) error {
	job := c.Job()
	found, err := call.Query(c, s.store, append(nodeTopics(), store.JobTopic(job)), func(v *store.View) []wire.Remnant {
		found := []wire.Remnant{}
		for _, report := range remnants(v) {
			if node := v.Node(report.Node); report.Job == job {
				found = append(found, wire.Remnant{ID: report.Alloc, NodeName: node.Name, Liveness: wire.Liveness(node.Liveness.String())})
			}
		}
		return found
	})
	if err != nil {
		return err
	}
	return c.Reply(found)
}
