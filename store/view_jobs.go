package store

import (
	"cmp"
	"slices"

	"caravan/model"
)

func (v *View) job(key model.JobKey) *jobEntry {
	entry := v.jobs[key]
	if entry == nil {
		entry = new(jobEntry)
		assign(&v.jobs, key, entry)
	}
	return entry
}

// peek returns a job's entry for reading only.
func (v *View) peek(key model.JobKey) *jobEntry {
	if entry := v.jobs[key]; entry != nil {
		return entry
	}
	return new(jobEntry)
}

func (v *View) prune(key model.JobKey) {
	e := v.jobs[key]
	if e != nil && e.head == nil && e.stewardship == nil && e.ledger == nil &&
		len(e.versions)+len(e.counts)+len(e.ticks)+len(e.allocs)+len(e.deployments)+len(e.evaluations)+len(e.children) == 0 {
		delete(v.jobs, key)
		v.kinds[pruned] = v.index
	}
}

// changeJob stores a value that belongs to a job, or removes the subject if the value is nil.
func (v *View) changeJob(subject, value Value) (key model.JobKey) {
	switch s := subject.(type) {
	case *head:
		key = s.Job
		v.job(key).head = as[head](value)
		v.resolve(key)
	case *model.Job:
		key = s.Key
		entry := v.job(key)
		assign(&entry.versions, s.Revision, as[model.Job](value))
		v.resolve(key)
		for _, alloc := range entry.allocs {
			if alloc.placement != nil && alloc.placement.Revision == s.Revision {
				v.rejoin(alloc)
				v.recount(alloc, v.node(alloc.placement.Node))
			}
		}
	case *model.Stewardship:
		key = s.Family
		v.job(key).stewardship = as[model.Stewardship](value)
	case *model.Ledger:
		key = s.Job
		v.job(key).ledger = as[model.Ledger](value)
	case *model.Tick:
		key = s.Job
		assign(&v.job(key).ticks, keyOf(s), as[model.Tick](value))
	case *model.Deployment:
		key = s.Job
		assign(&v.job(key).deployments, s.ID, as[model.Deployment](value))
		assign(&v.deployments, s.ID, as[model.Deployment](value))
	case *model.Evaluation:
		key = s.Job
		assign(&v.job(key).evaluations, s.ID, as[model.Evaluation](value))
		assign(&v.evaluations, s.ID, as[model.Evaluation](value))
	}
	return key
}

// resolve finds a job's current version, and lists the job under its parent.
func (v *View) resolve(key model.JobKey) {
	entry := v.jobs[key]
	if was := entry.current; was != nil && was.Parent != "" {
		v.unlistChild(was)
	}
	existed := entry.current != nil
	entry.current = entry.currentVersion()
	if existed != (entry.current != nil) {
		for _, alloc := range entry.allocs {
			if alloc.placement != nil {
				v.recount(alloc, v.node(alloc.placement.Node))
			}
		}
	}
	if is := entry.current; is != nil && is.Parent != "" {
		v.listChild(entry)
	}
}

// Job returns the current version of a job, or nil.
func (v *View) Job(key model.JobKey) *model.Job { return v.peek(key).current }

// Jobs lists the current version of every job.
func (v *View) Jobs() []*model.Job { return currentVersions(v.jobs) }

func currentVersions(entries map[model.JobKey]*jobEntry) []*model.Job {
	jobs := make([]*model.Job, 0, len(entries))
	for _, entry := range entries {
		if entry.current != nil {
			jobs = append(jobs, entry.current)
		}
	}
	return jobs
}

// Remains lists the keys that have records but no job: what a purge has left, or what has come ahead of its job.
func (v *View) Remains() []model.JobKey {
	var keys []model.JobKey
	for key, entry := range v.jobs {
		if entry.head == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

// Versions lists a job's stored versions, the newest first. Two that were made apart may share a number.
func (v *View) Versions(key model.JobKey) []*model.Job {
	versions := values(v.peek(key).versions)
	slices.SortFunc(versions, func(a, b *model.Job) int {
		return cmp.Or(cmp.Compare(b.Version, a.Version), cmp.Compare(b.CreateIndex, a.CreateIndex))
	})
	return versions
}

// Stewardship returns who looks after a job and the rest of its family, or nil.
func (v *View) Stewardship(key model.JobKey) *model.Stewardship {
	return v.peek(key.Family()).stewardship
}

// Ledger returns what a job's steward remembers about it. It is never nil.
func (v *View) Ledger(key model.JobKey) *model.Ledger {
	if ledger := v.peek(key).ledger; ledger != nil {
		return ledger
	}
	return &model.Ledger{Job: key}
}

// Ticks lists the marks of a periodic job's ticks. There is more than one only after a partition.
func (v *View) Ticks(key model.JobKey) []*model.Tick { return values(v.peek(key).ticks) }

// Deployment returns a deployment, or nil.
func (v *View) Deployment(id model.DeploymentID) *model.Deployment { return v.deployments[id] }

// Deployments lists a job's deployments, the newest first.
func (v *View) Deployments(key model.JobKey) []*model.Deployment {
	return newestFirst(values(v.peek(key).deployments))
}

// AllDeployments lists the deployments of all jobs.
func (v *View) AllDeployments() []*model.Deployment { return values(v.deployments) }

// Evaluation returns an evaluation, or nil.
func (v *View) Evaluation(id model.EvalID) *model.Evaluation { return v.evaluations[id] }

// Evaluations lists a job's evaluations, the newest first.
func (v *View) Evaluations(key model.JobKey) []*model.Evaluation {
	return newestFirst(values(v.peek(key).evaluations))
}

// AllEvaluations lists the evaluations of all jobs.
func (v *View) AllEvaluations() []*model.Evaluation { return values(v.evaluations) }

func newestFirst[V Value](list []V) []V {
	slices.SortFunc(list, func(a, b V) int { return cmp.Compare(b.Stamped().CreateIndex, a.Stamped().CreateIndex) })
	return list
}
