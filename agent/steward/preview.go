package steward

import (
	"math/rand/v2"

	"caravan/cluster"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// Preview is what a submit would do.
type Preview struct {
	// Current is nil if the job is new.
	Current *model.Job
	// Job is the version that would run, with its counts resolved. It is Current if nothing would change.
	Job    *model.Job
	Counts []model.CountChoice
	scheduler.Forecast
}

// Plan works out what a submit would do, on this node's view, whoever the steward is. It changes nothing.
func (s *Steward) Plan(submit *Submit) (preview Preview, err error) {
	sn := s.look(func(v *store.View) *model.Job {
		current := v.Job(submit.Job.Key)
		var job *model.Job
		job, preview.Counts, err = submit.resolve(current, v)
		preview.Current = current
		switch {
		case err != nil:
			return nil
		case current != nil && unchanged(current, job):
			return current
		}
		job = newVersion(job, model.NewID[model.RevisionID](), s.Now(), v.Index(store.Topic{}))
		if current != nil {
			job = follow(job, current, v.Versions(job.Key))
		}
		return job
	})
	if err != nil {
		return Preview{}, err
	}
	preview.Job, preview.Forecast = sn.Job, scheduler.Preview(sn.Input)
	return preview, nil
}

// Why explains the state of a job, on this node's view.
func (s *Steward) Why(key model.JobKey) (scheduler.Explanation, error) {
	sn := s.look(func(v *store.View) *model.Job { return v.Job(key) })
	if sn == nil {
		return scheduler.Explanation{}, model.NotFound.Errorf("job %q not found", key)
	}
	return scheduler.Why(sn.Input), nil
}

// look returns the snapshot of the version that pick returns, or nil if that is. It may be called from any goroutine.
func (s *Steward) look(pick func(*store.View) *model.Job) (sn *snapshot) {
	s.Cluster.Observe(func(standing *cluster.Standing, v *store.View) {
		if job := pick(v); job != nil {
			sn = presume(job, input{now: s.Now(), waived: s.Waived(), standing: standing, view: v}, rand.Uint64())
			sn.readOccupants(v)
		}
	})
	return sn
}
