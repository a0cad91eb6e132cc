package gc

import (
	"cmp"
	"slices"
	"time"

	"caravan/internal/times"
	"caravan/model"
)

const (
	// For recentFor, up to mostRecent finished records of a kind stay whatever the count, so that whoever
	// started a burst of work can still read how it went.
	recentFor  = 10 * time.Minute
	mostRecent = 1000
)

// Keep says how many finished records of one kind stay, and for how long. The zero value keeps none.
type Keep struct {
	Count int
	Age   time.Duration
}

// Retention says how long the records of finished work stay.
type Retention struct {
	DeadJobs     time.Duration
	Versions     int  // of one job, apart from those that are tagged, in use, or the latest stable
	DeadChildren Keep // of one periodic or parameterized job
	Allocs       Keep // the rest are of one job
	Deployments  Keep
	Evaluations  Keep
}

// DefaultRetention keeps the records of allocs, and of their jobs, for as long as DefaultConfig keeps their files.
// Files go with their record, since nobody could ask for them without it.
func DefaultRetention() Retention {
	const twoDays = 48 * time.Hour
	return Retention{
		DeadJobs: week, Versions: 6,
		DeadChildren: Keep{mostRecent, week}, Allocs: Keep{mostRecent, week},
		Deployments: Keep{10, twoDays}, Evaluations: Keep{25, twoDays},
	}
}

// Forced returns the retention for a request to collect now: all that may go, except the history of versions.
func (r Retention) Forced() Retention { return Retention{Versions: r.Versions} }

// JobRecords is all that is held about one job.
type JobRecords struct {
	Current *model.Job
	// DeadSince is zero while the job has a live alloc or child, or may get one unaided.
	DeadSince   time.Time
	Versions    []*model.Job
	Deployments []*model.Deployment
	Evaluations []*model.Evaluation
	Allocs      []*model.Alloc
	// Spent reports whether an alloc has ended and the scheduler would act the same without its record.
	Spent func(*model.Alloc) bool
}

// Expired names the records of a job that are to go.
type Expired struct {
	// Job is set if the job goes with all its records. The rest is then empty.
	Job         bool
	Versions    []model.RevisionID
	Deployments []model.DeploymentID
	Evaluations []model.EvalID
	Allocs      []model.AllocID
	// Next is when more expires if nothing changes; zero for never.
	Next time.Time
}

// Job returns the records of a job that have expired.
func (r Retention) Job(job JobRecords, now time.Time) Expired {
	clock := expiry{now: now}
	tagged := slices.ContainsFunc(job.Versions, func(v *model.Job) bool { return v.Tag != nil })
	// A service that is scaled to zero reads as dead, but is there to be scaled up again.
	wanted := job.Current.Type == model.Service && !job.Current.Stopped
	// Without the job, nobody could tell what its data is, or start it again.
	holdsData := !job.Current.Type.Finishes() && slices.ContainsFunc(job.Current.Groups, func(g *model.Group) bool {
		return job.Current.PresumedData(g) != model.NoData
	})
	if !job.DeadSince.IsZero() && !tagged && !wanted && !holdsData && clock.passed(job.DeadSince, r.DeadJobs) {
		return Expired{Job: true}
	}
	allocs := expire(&clock, r.Allocs, job.spentAllocs())
	deployments := expire(&clock, r.Deployments, job.pastDeployments())
	evaluations := expire(&clock, r.Evaluations, job.doneEvaluations())
	return Expired{
		Versions: job.spareVersions(r.Versions, job.inUse(allocs, deployments)),
		Allocs:   allocs, Deployments: deployments, Evaluations: evaluations, Next: clock.next,
	}
}

// Finished is a record, and since when nothing has needed it.
type Finished[ID ~string] struct {
	ID    ID
	Since time.Time
}

// Children returns the IDs of those dead children of one job that go with all their records, and when more
// will. It sorts dead, so call it once for a batch of endings and not for each.
func (r Retention) Children(dead []Finished[string], now time.Time) (ids []string, next time.Time) {
	clock := expiry{now: now}
	ids = expire(&clock, r.DeadChildren, dead)
	return ids, clock.next
}

// expiry tells what has expired, and notes the earliest deadline that has not.
type expiry struct{ now, next time.Time }

func (e *expiry) passed(since time.Time, age time.Duration) bool {
	deadline := since.Add(age)
	if age == 0 || !deadline.After(e.now) {
		return true
	}
	e.next = times.Earliest(e.next, deadline)
	return false
}

func expire[ID ~string](clock *expiry, keep Keep, records []Finished[ID]) []ID {
	slices.SortFunc(records, func(a, b Finished[ID]) int {
		if order := b.Since.Compare(a.Since); order != 0 {
			return order
		}
		return cmp.Compare(a.ID, b.ID)
	})
	var expired []ID
	for newer, record := range records {
		var age time.Duration
		switch {
		case newer < keep.Count:
			age = keep.Age
		case newer < mostRecent:
			age = min(keep.Age, recentFor)
		}
		if clock.passed(record.Since, age) {
			expired = append(expired, record.ID)
		}
	}
	return expired
}

func (j *JobRecords) spentAllocs() []Finished[model.AllocID] {
	var spent []Finished[model.AllocID]
	for _, a := range j.Allocs {
		if !j.Spent(a) {
			continue
		}
		since := a.Created
		switch {
		case a.Ended():
			since = a.Report.Ended
		case a.Heard.After(since):
			since = a.Heard
		}
		spent = append(spent, Finished[model.AllocID]{a.ID, since})
	}
	return spent
}

// pastDeployments leaves out the latest, which says whether the job's last rollout failed.
func (j *JobRecords) pastDeployments() []Finished[model.DeploymentID] {
	var latest model.Index
	for _, d := range j.Deployments {
		latest = max(latest, d.CreateIndex)
	}
	var past []Finished[model.DeploymentID]
	for _, d := range j.Deployments {
		if !d.Active() && d.CreateIndex != latest {
			past = append(past, Finished[model.DeploymentID]{d.ID, d.Updated})
		}
	}
	return past
}

func (j *JobRecords) doneEvaluations() []Finished[model.EvalID] {
	var done []Finished[model.EvalID]
	for _, e := range j.Evaluations {
		if e.Done {
			done = append(done, Finished[model.EvalID]{e.ID, e.Created})
		}
	}
	return done
}

// inUse returns the versions that records will still name once the given ones have gone.
func (j *JobRecords) inUse(allocs []model.AllocID, deployments []model.DeploymentID) map[model.RevisionID]bool {
	used := map[model.RevisionID]bool{j.Current.Revision: true}
	goneAllocs := slices.Sorted(slices.Values(allocs))
	for _, a := range j.Allocs {
		if _, gone := slices.BinarySearch(goneAllocs, a.ID); !gone {
			used[a.Revision] = true
		}
	}
	for _, d := range j.Deployments {
		if !slices.Contains(deployments, d.ID) {
			used[d.Revision] = true
		}
	}
	return used
}

func (j *JobRecords) spareVersions(keep int, used map[model.RevisionID]bool) []model.RevisionID {
	newestFirst := slices.SortedFunc(slices.Values(j.Versions), func(a, b *model.Job) int {
		return cmp.Or(cmp.Compare(b.Version, a.Version), cmp.Compare(b.CreateIndex, a.CreateIndex))
	})
	stable := slices.IndexFunc(newestFirst, func(v *model.Job) bool { return v.Stable })
	for newer, v := range newestFirst {
		if newer < keep || newer == stable || v.Tag != nil || used[v.Revision] {
			used[v.Revision], used[v.Base] = true, true
		}
	}
	var spare []model.RevisionID
	for _, v := range newestFirst {
		if !used[v.Revision] {
			spare = append(spare, v.Revision)
		}
	}
	return spare
}
