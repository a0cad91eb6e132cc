package steward

import (
	"slices"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// keptScalings is how many scaling events a job remembers.
const keptScalings = 20

// resolve returns the job that a submit makes of the current one, which may be nil.
func (submit *Submit) resolve(current *model.Job) (*model.Job, []model.CountChoice, error) {
	if err := checkIndex(current, submit.CheckIndex); err != nil {
		return nil, nil, err
	}
	if current != nil {
		if err := scheduler.CheckUpdate(current, submit.Job); err != nil {
			return nil, nil, err
		}
	}
	return scheduler.ResolveCounts(current, submit.Job, scheduler.CountRule{
		PreserveAll: submit.PreserveCounts, Preserve: submit.PreserveGroups, Reset: submit.ResetCounts,
	})
}

// checkIndex uses Nomad's words, by which its clients recognise the failure.
func checkIndex(current *model.Job, index *model.Index) error {
	const enforcing = "Enforcing job modify index %d: "
	switch {
	case index == nil:
		return nil
	case current == nil && *index != 0:
		return model.Conflict.Errorf(enforcing+"job does not exist", *index)
	case current != nil && *index == 0:
		return model.Conflict.Errorf(enforcing+"job already exists", *index)
	case current != nil && *index != current.CreateIndex:
		return model.Conflict.Errorf(enforcing+"job exists with conflicting job modify index: %d", *index, current.CreateIndex)
	}
	return nil
}

// unchanged reports whether a job would run just as the current version does.
func unchanged(current, next *model.Job) bool {
	return current.Digest == next.Digest && current.Stopped == next.Stopped &&
		slices.EqualFunc(current.Groups, next.Groups, func(a, b *model.Group) bool { return a.Count == b.Count })
}

func (s *Steward) submit(tx *store.Tx, current *model.Job, submit *Submit) ([]model.CountChoice, error) {
	job, counts, err := submit.resolve(current)
	switch {
	case err != nil:
		return nil, err
	case !unchanged(current, job):
		s.putVersion(tx, job, true)
	case !slices.EqualFunc(current.Groups, job.Groups, sameSubmittedCount):
		// The file's count has caught up with the scaled one. The next submit is judged against it.
		amended := *current
		amended.Groups = job.Groups
		tx.PutAsked(&amended)
	}
	return counts, nil
}

func sameSubmittedCount(a, b *model.Group) bool {
	if a.SubmittedCount == nil || b.SubmittedCount == nil {
		return a.SubmittedCount == b.SubmittedCount
	}
	return *a.SubmittedCount == *b.SubmittedCount
}

func (s *Steward) stop(tx *store.Tx, job *model.Job, request Request) Receipt {
	if !job.Stopped && !request.Stop.Purge {
		stopped := *job
		stopped.Stopped = true
		s.putVersion(tx, &stopped, true)
	}
	s.memo(job.Key).noDelay = request.Stop.NoDelay
	evaluation := s.evaluate(tx, job.Key, request.Eval, model.TriggerDeregister)
	if request.Stop.Purge {
		// There will be no pass to finish the evaluation. Each node stops its allocs when it finds their job gone.
		for _, pending := range tx.Evaluations(job.Key) {
			if !pending.Done {
				done := *pending
				done.Done, done.NoDelay = true, request.Stop.NoDelay
				tx.Put(&done)
			}
		}
		tx.DeleteStickyDisks(job.Key)
		s.purge(tx, job.Key)
	}
	return receiptOf(evaluation)
}

func (s *Steward) scale(tx *store.Tx, sc *scene, request Request) error {
	scale := request.Scale
	group := sc.Job.Group(scale.Group)
	if group == nil {
		return model.Invalid.Errorf("job %q has no group %q", sc.Job.Key, scale.Group)
	}
	if err := checkIndex(sc.Job, scale.CheckIndex); err != nil {
		return err
	}
	if scale.Count != nil {
		scaled, err := scheduler.Scale(sc.Job, scale.Group, *scale.Count, false)
		if err != nil {
			return err
		}
		if !unchanged(sc.Job, scaled) {
			s.putVersion(tx, scaled, true)
		}
	}
	ledger := *tx.Ledger(sc.Job.Key)
	ledger.Scalings = append([]model.ScalingEvent{{
		Group: scale.Group, Time: sc.Now, Count: scale.Count, Previous: group.Count,
		Message: scale.Message, Error: scale.Error, Meta: scale.Meta, Eval: request.Eval,
	}}, ledger.Scalings[:min(len(ledger.Scalings), keptScalings-1)]...)
	tx.PutUnder(sc.Authority.Term, &ledger)
	return nil
}

func (s *Steward) revert(tx *store.Tx, sc *scene, revert *Revert) error {
	if revert.IfVersion != nil && *revert.IfVersion != sc.Job.Version {
		return model.Conflict.Errorf("the current version of job %q is %d, not %d", sc.Job.Key, sc.Job.Version, *revert.IfVersion)
	}
	version, err := sc.version(&revert.Version)
	if err != nil {
		return err
	}
	if version == sc.Job {
		return model.Invalid.Errorf("version %d is the current version of job %q", revert.Version, sc.Job.Key)
	}
	restored := *withLiveCounts(sc.Job, version)
	restored.Stopped = false
	s.putVersion(tx, &restored, true)
	return nil
}

func tag(tx *store.Tx, sc *scene, tag *Tag) error {
	holder := slices.IndexFunc(sc.Versions, func(v *model.Job) bool { return v.Tag != nil && v.Tag.Name == tag.Name })
	if tag.Remove {
		if holder < 0 {
			return model.NotFound.Errorf("no version of job %q is tagged %q", sc.Job.Key, tag.Name)
		}
		untagged := *sc.Versions[holder]
		untagged.Tag = nil
		tx.PutAsked(&untagged)
		return nil
	}
	version, err := sc.version(tag.Version)
	switch {
	case err != nil:
		return err
	case tag.Name == "":
		return model.Invalid.Errorf("a tag needs a name")
	case holder >= 0 && sc.Versions[holder] != version:
		return model.Conflict.Errorf("the tag %q is on version %d of job %q already", tag.Name, sc.Versions[holder].Version, sc.Job.Key)
	}
	tagged := *version
	tagged.Tag = &model.VersionTag{Name: tag.Name, Description: tag.Description, Time: sc.Now}
	tx.PutAsked(&tagged)
	return nil
}

func stabilize(tx *store.Tx, sc *scene, request *Stabilize) error {
	version, err := sc.version(&request.Version)
	if err != nil {
		return err
	}
	marked := *version
	marked.Stable = request.Stable
	tx.PutAsked(&marked)
	return nil
}

// withLiveCounts returns an earlier version as if its file were submitted again, so that a scaled count survives
// a revert as it does a deploy.
func withLiveCounts(current, earlier *model.Job) *model.Job {
	job, _, err := scheduler.ResolveCounts(current, earlier, scheduler.CountRule{})
	if err != nil {
		return earlier
	}
	return job
}
