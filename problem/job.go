package problem

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/model"
	"caravan/scheduler"
)

func jobSubject(key model.JobKey) model.Subject {
	return model.Subject{Name: "job " + key.String(), Namespace: key.Namespace, Job: key.ID}
}

// subjectOf puts a launch under its parent. Otherwise a schedule that fails every minute would be a new problem each time.
func (f *finder) subjectOf(job *model.Job) model.Subject {
	if family := job.Key.Family(); job.Parent != "" && f.state.Job(family) != nil {
		return jobSubject(family)
	}
	return jobSubject(job.Key)
}

func (f *finder) job(job *model.Job) {
	switch {
	case job.Stopped:
	case job.Launches():
		f.schedule(job)
		f.latestLaunch(job)
	default:
		f.shortfalls(job)
		f.heldRestarts(job)
		allocProblems := f.allocProblems(job)
		for _, p := range f.rollout(job, allocProblems) {
			p.Subject = f.subjectOf(job)
			f.add(p.alloc.Group, p.Problem)
		}
		if job.Type.Finishes() && job.Parent == "" {
			f.batchOutcome(job, jobSubject(job.Key))
		}
	}
}

// shortfalls finds the work that has no node.
func (f *finder) shortfalls(job *model.Job) {
	ledger := f.state.Ledger(job.Key)
	for _, short := range ledger.Waiting {
		p := model.Problem{Subject: f.subjectOf(job), Since: written(ledger.Stamp), Cause: short.Held}
		switch {
		case short.Gate == model.GateBroken:
			p.Code, p.Cause = DependencyFailed, "group "+short.Group+" does not start: "+short.Held
		case short.Gate != "":
			continue // it waits as its author asked, or follows a step whose failure is the problem
		case short.ForData:
			p.Code = DataAwaited
		case short.Held != "":
			p.Code = WorkHeld
		case short.Count == 0:
			continue // a system job whose constraints exclude every node, as its author may well mean
		default:
			p.Code = Unplaced
			p.Cause = fmt.Sprintf("%s of group %s cannot be placed: %s", count(short.Count, "alloc"), short.Group, WhyUnplaced(short))
		}
		f.add(short.Group, p)
	}
}

// heldRestarts finds a rolling restart that has stopped, so that some replicas go on with old values.
func (f *finder) heldRestarts(job *model.Job) {
	if ledger := f.state.Ledger(job.Key); ledger.RestartsHeld != "" {
		f.add("", model.Problem{
			Code: RestartHeld, Subject: f.subjectOf(job), Since: written(ledger.Stamp),
			Cause: "restarts for a change are held up: " + ledger.RestartsHeld,
		})
	}
}

// WhyUnplaced says in a clause why no node takes the work.
func WhyUnplaced(short model.Shortfall) string {
	var clauses []string
	tell := func(format string, nodes map[string]int) {
		for _, reason := range slices.Sorted(maps.Keys(nodes)) {
			clauses = append(clauses, fmt.Sprintf(format, reason, count(nodes[reason], "node")))
		}
	}
	tell("no room (%s) on %s", short.Exhausted)
	tell("%s rules out %s", short.Filtered)
	return cmp.Or(strings.Join(clauses, "; "), "no node is eligible")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// rollout finds a deployment that has failed. The problems of its allocs are then its cause, and not listed on their
// own, so it returns the others.
func (f *finder) rollout(job *model.Job, allocProblems []allocProblem) []allocProblem {
	deployments := f.state.Deployments(job.Key)
	// After a revert the latest deployment is that of the version which was gone back to.
	at := slices.IndexFunc(deployments, func(d *model.Deployment) bool { return d.Status == model.DeploymentFailed })
	if at < 0 {
		return allocProblems
	}
	failed := deployments[at]
	p := model.Problem{Subject: jobSubject(job.Key), Since: failed.Updated, Occurrence: string(failed.ID)}
	switch {
	case failed.RevertTo != "" && job.Run <= failed.Version+1:
		p.Code, p.Cause = RolloutReverted, fmt.Sprintf("the rollout of version %d failed, and the job was reverted", failed.Version)
	case at == 0 && failed.Digest == job.Digest && job.Run <= failed.Version:
		p.Code, p.Cause = RolloutFailed, fmt.Sprintf("the rollout of version %d failed", failed.Version)
	default:
		return allocProblems
	}
	p.Cause += " (" + failed.Description + ")"
	if culprit, ok := f.culprit(failed, allocProblems); ok {
		p.Cause, p.Alloc, p.Task = p.Cause+": "+culprit.Cause, culprit.Alloc, culprit.Task
	}
	f.add("", p)
	if f.acknowledged(idOf(p.Code, p.Subject, ""), p.Occurrence) {
		return allocProblems
	}
	return slices.DeleteFunc(allocProblems, func(found allocProblem) bool { return found.alloc.Spec.Digest == failed.Digest })
}

// culprit returns what went wrong with an alloc of a failed deployment, which a revert may have replaced since.
func (f *finder) culprit(failed *model.Deployment, allocProblems []allocProblem) (model.Problem, bool) {
	if at := slices.IndexFunc(allocProblems, func(found allocProblem) bool { return found.alloc.Spec.Digest == failed.Digest }); at >= 0 {
		return allocProblems[at].Problem, true
	}
	allocs := slices.DeleteFunc(f.state.Allocs(failed.Job), func(a *model.Alloc) bool {
		return a.Deployment != failed.ID || lastFailure(a).Failures == nil
	})
	if len(allocs) == 0 {
		return model.Problem{}, false
	}
	return f.failureOf(slices.MinFunc(allocs, func(a, b *model.Alloc) int { return cmp.Compare(a.ID, b.ID) })), true
}

// outcomes leaves the work of sorting allocs into their places undone for the many jobs with nothing amiss.
func (f *finder) outcomes(job *model.Job, allocs []*model.Alloc, amiss func(*model.Alloc) bool) []scheduler.Outcome {
	if !slices.ContainsFunc(allocs, amiss) {
		return nil
	}
	return scheduler.Outcomes(job, allocs, f.state.Node)
}
