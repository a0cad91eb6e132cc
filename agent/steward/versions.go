package steward

import (
	"cmp"
	"slices"

	"caravan/model"
	"caravan/scheduler"
)

// keptScalings is how many scaling events a job remembers.
const keptScalings = 20

// resolve returns the job that a submit makes of the current one, which may be nil.
func (submit *Submit) resolve(current *model.Job, records scheduler.Records) (*model.Job, []model.CountChoice, error) {
	if err := checkIndex(current, submit.CheckIndex); err != nil {
		return nil, nil, err
	}
	if err := scheduler.CheckCycle(submit.Job, records); err != nil {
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

func (t *transition) submit(sn *snapshot, submit *Submit) ([]model.CountChoice, error) {
	current := sn.Job
	job, counts, err := submit.resolve(current, t.view)
	switch {
	case err != nil:
		return nil, err
	case !unchanged(current, job):
		t.writeVersion(sn, job)
	case !slices.EqualFunc(current.Groups, job.Groups, sameSubmittedCount):
		// The file's count has caught up with the scaled one. The next submit is judged against it.
		amended := *current
		amended.Groups = job.Groups
		t.write(putAsked, &amended)
	}
	return counts, nil
}

func sameSubmittedCount(a, b *model.Group) bool {
	if a.SubmittedCount == nil || b.SubmittedCount == nil {
		return a.SubmittedCount == b.SubmittedCount
	}
	return *a.SubmittedCount == *b.SubmittedCount
}

func (t *transition) stop(sn *snapshot, id model.EvalID, stop *Stop) {
	if !sn.Job.Stopped && !stop.Purge {
		stopped := *sn.Job
		stopped.Stopped = true
		t.writeVersion(sn, &stopped)
	}
	evaluation := t.evaluate(sn.Job.Key, id, model.TriggerDeregister)
	evaluation.NoDelay = stop.NoDelay
	if !stop.Purge {
		return
	}
	// There will be no pass to finish the evaluations. Each node stops its allocs when it finds their job gone.
	evaluation.Done = true
	for _, open := range sn.evaluations {
		if !open.Done {
			done := *open
			done.Done = true
			t.write(put, &done)
		}
	}
	t.write(purge, sn.Job)
}

func (t *transition) scale(sn *snapshot, id model.EvalID, scale *Scale) error {
	group := sn.Job.Group(scale.Group)
	if group == nil {
		return model.Invalid.Errorf("job %q has no group %q", sn.Job.Key, scale.Group)
	}
	if err := checkIndex(sn.Job, scale.CheckIndex); err != nil {
		return err
	}
	if scale.Count != nil {
		scaled, err := scheduler.Scale(sn.Job, scale.Group, *scale.Count, false)
		if err != nil {
			return err
		}
		if !unchanged(sn.Job, scaled) {
			t.writeScaled(sn, scaled)
		}
	}
	ledger := *sn.Ledger
	ledger.Scalings = append([]model.ScalingEvent{{
		Group: scale.Group, Time: sn.Now, Count: scale.Count, Previous: group.Count,
		Message: scale.Message, Error: scale.Error, Meta: scale.Meta, Eval: id,
	}}, ledger.Scalings[:min(len(ledger.Scalings), keptScalings-1)]...)
	t.writeUnder(sn.held.term, &ledger)
	return nil
}

func (t *transition) revert(sn *snapshot, revert *Revert) error {
	if revert.IfVersion != nil && *revert.IfVersion != sn.Job.Version {
		return model.Conflict.Errorf("the current version of job %q is %d, not %d", sn.Job.Key, sn.Job.Version, *revert.IfVersion)
	}
	version, err := sn.version(revert.Version)
	if err != nil {
		return err
	}
	// A stopped job is started by going back to its own version. The number of the one before may, after a partition,
	// name another.
	if version == sn.Job && !version.Stopped {
		return model.Invalid.Errorf("version %d is the current version of job %q", revert.Version, sn.Job.Key)
	}
	restored := *withLiveCounts(sn.Job, version)
	restored.Stopped = false
	t.writeVersion(sn, &restored)
	return nil
}

func (t *transition) tag(sn *snapshot, tag *Tag) error {
	holder := slices.IndexFunc(sn.Versions, func(v *model.Job) bool { return v.Tag != nil && v.Tag.Name == tag.Name })
	if tag.Remove {
		if holder < 0 {
			return model.NotFound.Errorf("no version of job %q is tagged %q", sn.Job.Key, tag.Name)
		}
		untagged := *sn.Versions[holder]
		untagged.Tag = nil
		t.write(putAsked, &untagged)
		return nil
	}
	version, err := sn.version(*cmp.Or(tag.Version, &sn.Job.Version))
	switch {
	case err != nil:
		return err
	case tag.Name == "":
		return model.Invalid.Errorf("a tag needs a name")
	case holder >= 0 && sn.Versions[holder] != version:
		return model.Conflict.Errorf("the tag %q is on version %d of job %q already", tag.Name, sn.Versions[holder].Version, sn.Job.Key)
	}
	tagged := *version
	tagged.Tag = &model.VersionTag{Name: tag.Name, Description: tag.Description, Time: sn.Now}
	t.write(putAsked, &tagged)
	return nil
}

func (t *transition) stabilize(sn *snapshot, request *Stabilize) error {
	version, err := sn.version(request.Version)
	if err != nil {
		return err
	}
	marked := *version
	marked.Stable = request.Stable
	t.write(putAsked, &marked)
	return nil
}
