package api

import (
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
