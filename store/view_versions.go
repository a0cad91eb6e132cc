package store

import (
	"slices"

	"caravan/model"
)

// A version that scaling has made is stored as a record of KindCounts: a job that is empty but for its counts and its
// place in the history. The view completes it from its base, with which it then shares all the rest. Readers and
// watchers see only whole versions.

// countsOf returns what is stored of a version that has a base.
func countsOf(version *model.Job) *model.Job {
	counts := withHistoryOf(version, &model.Job{Key: version.Key})
	for _, group := range version.Groups {
		counts.Groups = append(counts.Groups, &model.Group{Name: group.Name, Count: group.Count, SubmittedCount: group.SubmittedCount})
	}
	return counts
}

// complete is the reverse of countsOf. It returns nil if either part is missing.
func complete(counts, base *model.Job) *model.Job {
	if counts == nil || base == nil || len(counts.Groups) != len(base.Groups) {
		return nil
	}
	version := withHistoryOf(counts, base)
	version.Groups = slices.Clone(base.Groups)
	for i, group := range version.Groups {
		if own := counts.Groups[i]; own.Count != group.Count || own.SubmittedCount != group.SubmittedCount {
			version.Groups[i] = new(*group)
			version.Groups[i].Count, version.Groups[i].SubmittedCount = own.Count, own.SubmittedCount
		}
	}
	return version
}

// withHistoryOf returns a copy of a job with all that the steward, rather than the author, has said about a version.
func withHistoryOf(version, job *model.Job) *model.Job {
	j := *job
	j.CreateIndex, j.ModifyIndex = version.CreateIndex, version.ModifyIndex
	j.Revision, j.Base, j.Version, j.Run = version.Revision, version.Base, version.Version, version.Run
	j.Registered, j.SubmitTime = version.Registered, version.SubmitTime
	j.Stopped, j.Stable, j.Tag = version.Stopped, version.Stable, version.Tag
	return &j
}

// changeCounts stores or removes a record of KindCounts, and returns what that does to the version.
func (v *View) changeCounts(subject *model.Job, change Change) Change {
	entry := v.job(subject.Key)
	counts := as[model.Job](change.New)
	assign(&entry.counts, subject.Revision, counts)
	v.resolve(subject.Key)
	change.Kind, change.Old, change.New = KindVersion, nil, nil
	if old := entry.versions[subject.Revision]; old != nil {
		change.Old = old
	}
	if version := complete(counts, entry.versions[subject.Base]); version != nil {
		change.New = version
	}
	return change
}

// changeBase completes the versions whose base has come after them, and takes out those whose base has gone.
func (v *View) changeBase(base *model.Job) {
	for _, counts := range v.peek(base.Key).counts {
		if counts.Base == base.Revision {
			v.change(Change{Kind: KindCounts, New: counts})
		}
	}
}

// currentVersion returns the version that the job's head names, or nil.
func (e *jobEntry) currentVersion() *model.Job {
	if e.head == nil {
		return nil
	}
	current, counts := e.versions[e.head.Revision], e.counts[e.head.Revision]
	if current != nil || counts == nil {
		return current
	}
	// In a partition, A submits so many new versions that it collects version 1. Later B scales version 1. When they
	// meet, B's head wins, and names counts without a base. Rather than the job, the scaling is lost.
	for _, version := range e.versions {
		if version.Version > counts.Run && (current == nil || version.CreateIndex > current.CreateIndex) {
			current = version
		}
	}
	return current
}

// versionKey names the record of a version, of whichever kind that is.
func (v *View) versionKey(job model.JobKey, revision model.RevisionID) Key {
	if v.peek(job).counts[revision] != nil {
		return Key{KindCounts, string(revision)}
	}
	return Key{KindVersion, string(revision)}
}
