package steward

import (
	"slices"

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
	var sc *scene
	s.Cluster.Observe(func(standing *cluster.Standing, v *store.View) {
		key := submit.Job.Key
		preview.Current = v.Job(key)
		if preview.Job, preview.Counts, err = submit.resolve(preview.Current); err != nil {
			return
		}
		if preview.Current != nil && unchanged(preview.Current, preview.Job) {
			preview.Job = preview.Current
		} else {
			preview.Job = s.nextVersion(v, preview.Job)
		}
		sc = s.onlooker(preview.Job, standing, v)
	})
	if err != nil {
		return Preview{}, err
	}
	preview.Forecast = scheduler.Preview(sc.Input)
	return preview, nil
}

// Why explains the state of a job, on this node's view.
func (s *Steward) Why(key model.JobKey) (scheduler.Explanation, error) {
	sc := s.look(key)
	if sc == nil {
		return scheduler.Explanation{}, model.NotFound.Errorf("job %q not found", key)
	}
	return scheduler.Why(sc.Input), nil
}

// look returns the scene of a job's current version as an onlooker sees it, or nil if there is no such job.
func (s *Steward) look(key model.JobKey) (sc *scene) {
	s.Cluster.Observe(func(standing *cluster.Standing, v *store.View) {
		if job := v.Job(key); job != nil {
			sc = s.onlooker(job, standing, v)
		}
	})
	return sc
}

// onlooker returns a job's scene as its steward presumably sees it. It may be called from any goroutine.
func (s *Steward) onlooker(job *model.Job, standing *cluster.Standing, v *store.View) *scene {
	sc := s.gather(job, standing, v)
	sc.Authority = scheduler.Authority{
		Waived:   s.Waived(),
		CutOff:   !standing.Majority(cluster.Fenced(0)),
		Majority: func(without model.NodeID) bool { return standing.MajorityWithout(without, cluster.Fenced(0)) },
	}
	if held := v.Stewardship(job.Key); held != nil {
		sc.Authority.Term = held.Term
		if held.Predecessor != "" && standing.Node(held.Predecessor).Gone() && slices.Contains(standing.Roster, held.Predecessor) {
			sc.Authority.Predecessor, sc.Authority.Doubtful = held.Predecessor, inherited(sc.Versions, held.ModifyIndex)
		}
	}
	return sc
}
