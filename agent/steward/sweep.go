package steward

import (
	"slices"
	"time"

	"caravan/model"
)

const sweepEvery = 5 * time.Minute

// sweepDue has the records deleted that no job accounts for: the evaluations of purges, what the far side of a
// partition wrote about a job that was purged meanwhile, and the reports of nodes that will not be back to delete them.
//
// Records of different writers arrive in any order, so one may merely have come ahead of its job. Deleting it would
// delete it everywhere. So it must be found by two sweeps in a row.
type sweepDue struct{}

func (sweepDue) happen(t *transition) {
	v := t.view
	keys := v.Remains()
	for _, job := range v.Jobs() {
		if len(v.Strays(job.Key)) > 0 {
			keys = append(keys, job.Key)
		}
	}
	slices.SortFunc(keys, model.JobKey.Compare)
	earlier := t.collector.orphans
	t.collector.orphans = map[model.JobKey]bool{}
	for _, key := range keys {
		if key == variablesKey() || stewardOf(key, t.standing, v) != t.node {
			continue
		}
		t.collector.orphans[key] = true
		if earlier[key] {
			t.deleteOrphans(key)
		}
	}
	for _, node := range v.Nodes() {
		if !node.Control.Forgotten || Choose(string(node.ID), t.standing, v) != t.node {
			continue
		}
		for _, report := range v.Reports(node.ID) {
			if v.Alloc(report.Alloc) == nil {
				t.write(remove, report)
			}
		}
	}
	t.expireReceipts()
}

func (t *transition) deleteOrphans(key model.JobKey) {
	t.premises = append(t.premises, premiseOf(key, t.view))
	if t.view.Job(key) == nil {
		t.write(erase, &model.Job{Key: key})
		return
	}
	for _, stray := range t.view.Strays(key) {
		t.write(remove, stray)
	}
}
