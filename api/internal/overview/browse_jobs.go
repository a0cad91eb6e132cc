package overview

import (
	"cmp"
	"slices"
	"time"

	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// JobHealth is a job, and how each of its allocs is doing.
type JobHealth struct {
	Job

	replicas   []Replica
	outcome    wire.Outcome
	lastLaunch *wire.Launch
	nextLaunch time.Time
}

// GatherHealth reads the health of some jobs from the store.
func GatherHealth(v *store.View, jobs []*model.Job, now time.Time) []JobHealth {
	return render.Each(jobs, func(job *model.Job) JobHealth {
		j := JobHealth{Job: gatherJob(v, job, now), replicas: Replicas(v, v.Allocs(job.Key), now), lastLaunch: lastLaunch(v, job, now)}
		j.outcome = outcomeOf(v, j.JobVersion)
		if job.Scheduled() {
			_, j.nextLaunch, _ = scheduler.Ticks(job, now, now, false) // a schedule that cannot be read has no next tick
		}
		return j
	})
}

// JobPage lists a window of the jobs, or of those with one outcome. Launches is set if they are those of one job.
func JobPage(jobs []JobHealth, outcome wire.Outcome, launches bool, w Window) *wire.JobPage {
	type listed struct {
		job Job
		row wire.JobRow
	}
	page := &wire.JobPage{Outcomes: map[wire.Outcome]int{}}
	var all []listed
	for _, j := range jobs {
		if j.outcome != "" {
			page.Outcomes[j.outcome]++
		}
		if outcome == "" || j.outcome == outcome {
			all = append(all, listed{j.Job, j.row()})
		}
	}
	failing := func(l listed) bool {
		row := &l.row
		return row.States[wire.Failing] > 0 || len(row.Down) > 0 || wentWrong(row.Outcome) ||
			!row.Stopped && row.LastLaunch != nil && wentWrong(row.LastLaunch.Outcome)
	}
	slices.SortFunc(all, func(a, b listed) int {
		if launches {
			return newestFirst(a.job.Job.Job, b.job.Job.Job)
		}
		return cmp.Or(before(failing(a), failing(b)), compareJobs(a.job, b.job))
	})
	page.Total, page.Jobs = len(all), render.Each(cut(all, w), func(l listed) wire.JobRow { return l.row })
	return page
}

func (j JobHealth) row() wire.JobRow {
	return wire.JobRow{
		JobBrief: j.brief(), States: tally(j.replicas), Down: j.down(), Submitted: j.SubmitTime,
		Outcome: j.outcome, LastLaunch: j.lastLaunch, NextLaunch: j.nextLaunch,
	}
}

// down counts, by group, the replicas of a service or system job that have failed and have no successor yet.
func (j JobHealth) down() map[string]int {
	if j.Stopped || j.Type != model.Service && j.Type != model.System {
		return nil
	}
	type slot struct {
		group string
		index int
		node  model.NodeID
	}
	latest := map[slot]Replica{}
	for _, r := range j.replicas {
		at := slot{group: r.Group, index: r.Index}
		if j.Type.PerNode() {
			at = slot{group: r.Group, node: r.Node}
		}
		if other, taken := latest[at]; !taken || r.supersedes(other) {
			latest[at] = r
		}
	}
	down := map[string]int{}
	for at, r := range latest {
		// A slot that was scaled away keeps its failed alloc, so a group is only as far down as it is short.
		group, n := j.Group(at.group), j.Counts[at.group]
		if r.State == wire.Failed && group != nil && (j.Type.PerNode() || n.Running+n.Starting+n.Unknown+n.Queued+down[at.group] < group.Count) {
			down[at.group]++
		}
	}
	return down
}

// supersedes reports whether r speaks for a slot rather than the other: a live alloc does, or else the later.
func (r Replica) supersedes(other Replica) bool {
	return cmp.Or(before(r.State.Live(), other.State.Live()), cmp.Compare(other.CreateIndex, r.CreateIndex)) < 0
}
