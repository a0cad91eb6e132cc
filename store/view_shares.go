package store

import (
	"maps"
	"slices"

	"caravan/model"
)

func (v *View) changeShare(subject *model.Share, value Value) {
	ofJob := v.shares[subject.Job]
	assign(&ofJob, subject.Prefix, as[model.Share](value))
	if len(ofJob) == 0 {
		delete(v.shares, subject.Job)
		return
	}
	if v.shares == nil {
		v.shares = map[model.JobKey]map[string]*model.Share{}
	}
	v.shares[subject.Job] = ofJob
}

// Share returns one share, or nil.
func (v *View) Share(job model.JobKey, prefix string) *model.Share { return v.shares[job][prefix] }

// Shares lists the shares of all namespaces.
func (v *View) Shares() (all []*model.Share) {
	for _, ofJob := range v.shares {
		all = append(all, values(ofJob)...)
	}
	return all
}

// SharedWith lists, in order, the prefixes that a job may read. A periodic or dispatched child has those of its parent.
func (v *View) SharedWith(job model.JobKey) []string {
	return slices.Sorted(maps.Keys(v.shares[job.Family()]))
}
