package problem

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"caravan/internal/times"
	"caravan/model"
)

const (
	// loopFailures is how many failures in a series make a crash loop.
	loopFailures = 3
	// leastRecovery is the shortest run that ends a crash loop.
	leastRecovery = 30 * time.Second
	// checkPatience is how long a check may fail, and valuePatience how long a template may lack a value.
	checkPatience = 30 * time.Second
	valuePatience = 10 * time.Second
	// startPatience is how long an alloc of a service may take to start, with its images and prestart tasks.
	startPatience = 15 * time.Minute
)

// allocProblem is a problem of one alloc, which has yet to be given its subject.
type allocProblem struct {
	model.Problem
	alloc *model.Alloc
}

// allocProblems returns at most one for each alloc that speaks for its place in the job.
func (f *finder) allocProblems(job *model.Job) (allocProblems []allocProblem) {
	allocs := f.state.Allocs(job.Key)
	for _, outcome := range f.outcomes(job, allocs, mayHaveProblem) {
		a := outcome.Alloc
		if status := a.Status(f.state.Node(a.Node), f.now); !a.Ended() && (status == model.AllocLost || status == model.AllocUnknown) {
			continue // the problem is its node's
		}
		if outcome.Final && job.Type.Finishes() || a.Cause() != "" && !a.Cause().Failure() && !keepsBeingInterrupted(a) {
			continue
		}
		// The first to find anything has found the cause. What the later ones would find are its symptoms.
		for _, find := range []func(*model.Alloc) model.Problem{f.failing, f.waiting, f.failingCheck, f.notRunning} {
			if p := find(a); p.Code != "" {
				allocProblems = append(allocProblems, allocProblem{p, a})
				break
			}
		}
	}
	for _, a := range allocs {
		f.droppedOutput(job, a)
	}
	return allocProblems
}

// mayHaveProblem is a quick test that passes at least every alloc in which allocProblems would find anything.
func mayHaveProblem(a *model.Alloc) bool {
	switch {
	case a.Cause() != "":
		return a.Cause().Failure() || keepsBeingInterrupted(a)
	case a.Report == nil || a.Report.Waiting != "" || a.Report.Status() == model.AllocPending:
		return true
	}
	for i := range a.Report.Tasks {
		if task := &a.Report.Tasks[i]; len(task.Waits) > 0 || task.Failures != nil && isAlarming(task.Failures) {
			return true
		}
	}
	return a.Motive == model.MotiveReschedule || slices.ContainsFunc(a.Report.Services, func(s model.ServiceInstance) bool { return !s.Healthy() })
}

// keepsBeingInterrupted reports whether an alloc is the third in a row to end soon through nobody's fault. One such end
// is mended at once, but each further one is replaced later than the last.
func keepsBeingInterrupted(a *model.Alloc) bool {
	return a.Cause() == model.CauseInterrupted && a.Interruptions+1 >= loopFailures
}

func isAlarming(series *model.Failures) bool {
	return series.Count >= loopFailures || series.OutOfMemory
}

func (f *finder) where(a *model.Alloc) string { return a.Name() + " on node " + f.nodeName(a.Node) }

// failedTask is a task with its latest series of failures.
type failedTask struct {
	name string
	*model.Failures
}

// lastFailure returns the task of an alloc that failed last, leaving out those that have done their work since.
func lastFailure(a *model.Alloc) (last failedTask) {
	if a.Report == nil {
		return last
	}
	for i := range a.Report.Tasks {
		task := &a.Report.Tasks[i]
		failures := task.Failures
		if failures == nil && task.Failed {
			failures = failureInEvents(task)
		}
		done := task.Phase == model.TaskDead && !task.Failed && a.Cause() == ""
		if failures != nil && !done && (last.Failures == nil || failures.Last.After(last.Last)) {
			last = failedTask{task.Name, failures}
		}
	}
	return last
}

// failureInEvents is for a task that failed in a way to which the restart policy does not apply, such as a bad template.
func failureInEvents(task *model.TaskState) *model.Failures {
	failure := &model.Failures{Count: 1, First: task.Finished, Last: task.Finished, Reason: "it failed"}
	for _, event := range task.Events {
		if event.FailsTask && event.Type != model.EventNotRestarting || event.Exit != nil {
			failure.Reason = event.Message
		}
		if event.FailsTask {
			break
		}
	}
	return failure
}

// failureOf describes why an alloc has failed.
func (f *finder) failureOf(a *model.Alloc) model.Problem {
	last := lastFailure(a)
	if last.Failures == nil {
		return model.Problem{Cause: f.where(a) + " failed"}
	}
	return model.Problem{
		Alloc: a.ID, Task: last.name, Since: last.Last,
		Cause: fmt.Sprintf("task %s of %s failed: %s", last.name, f.where(a), reasonOf(a, last)),
	}
}

func reasonOf(a *model.Alloc, task failedTask) string {
	spec := a.GroupSpec().Task(task.name)
	if !task.OutOfMemory || spec == nil {
		return task.Reason
	}
	reason := fmt.Sprintf("%s, with a limit of %d MiB", task.Reason, max(spec.Resources.MemoryMB, spec.Resources.MemoryMaxMB))
	if spec.Resources.MemoryMaxMB < 0 {
		reason = task.Reason + ", with no limit of its own"
	}
	if task.PeakMemory > 0 {
		reason += fmt.Sprintf(" and a peak of %d MiB", (task.PeakMemory+1<<19)>>20)
	}
	return reason
}

// series returns an alloc's failures together with those of the allocs that it was rescheduled for, and the alloc that
// had the last of them. With the default policies a broken task fails three times, is rescheduled, and starts again from
// nothing. Counted by alloc, its crash loop would come and go.
func (f *finder) series(a *model.Alloc) (series failedTask, latest *model.Alloc) {
	const mostAllocs = 100 // the records of earlier ones have been collected
	for range mostAllocs {
		own := lastFailure(a)
		switch {
		case own.Failures == nil:
		case latest == nil:
			series, latest = failedTask{own.name, new(*own.Failures)}, a
		default:
			series.Count, series.First = series.Count+own.Count, own.First
			series.LongestRun = max(series.LongestRun, own.LongestRun)
		}
		previous := f.state.Alloc(a.Previous)
		if a.Motive != model.MotiveReschedule || previous == nil {
			break
		}
		if own.Failures != nil {
			lasted := own.First.Sub(a.Created)
			if lasted >= model.SteadyRun {
				break
			}
			series.LongestRun = max(series.LongestRun, lasted)
		}
		a = previous
	}
	return series, latest
}

// failing finds a task that was killed for memory or keeps failing, until it has run for long enough to count as mended.
func (f *finder) failing(a *model.Alloc) model.Problem {
	series, latest := f.series(a)
	if latest == nil || !isAlarming(series.Failures) {
		return model.Problem{}
	}
	p := model.Problem{Code: CrashLoop, Since: series.First, Alloc: latest.ID, Task: series.name}
	p.Cause = fmt.Sprintf("task %s of %s keeps failing and being restarted, %d times so far: %s",
		series.name, f.where(latest), series.Count, reasonOf(latest, series))
	// A task that fails every minute is not mended just because it has been up for 40 s.
	recovery := min(max(leastRecovery, 2*series.LongestRun), model.SteadyRun)
	if series.OutOfMemory {
		p.Code, p.Occurrence, recovery = OutOfMemory, stamp(series.Last), model.SteadyRun
		p.Cause = fmt.Sprintf("task %s of %s ran out of memory: %s", series.name, f.where(latest), reasonOf(latest, series))
		if series.Count > 1 {
			p.Cause += fmt.Sprintf("; it has failed and been restarted %d times", series.Count)
		}
	}
	if a.Report == nil || a.Cause() != "" {
		return p
	}
	task := a.Report.Task(series.name)
	if task == nil || task.Phase == model.TaskDead || task.Phase == model.TaskRunning && f.reached(task.Started.Add(recovery)) {
		return model.Problem{}
	}
	return p
}

// waiting finds an alloc that is on its node, and lacks something that it needs to start.
func (f *finder) waiting(a *model.Alloc) model.Problem {
	if a.Report == nil || a.Cause() != "" {
		return model.Problem{}
	}
	if a.Report.Waiting != "" && a.Report.Transfer == nil {
		return model.Problem{Code: StorageAwaited, Since: a.Created, Cause: f.where(a) + " waits for its data: " + a.Report.Waiting}
	}
	for i := range a.Report.Tasks {
		task := &a.Report.Tasks[i]
		for _, wait := range task.Waits {
			if task.Phase == model.TaskDead || !f.reached(wait.Since.Add(valuePatience)) {
				continue
			}
			verb := "waits for"
			if task.Phase == model.TaskRunning {
				verb = "runs on what it was last given, and lacks"
			}
			return model.Problem{
				Code: codeOfWait(wait.Kind), Since: wait.Since, Remedy: wait.Remedy,
				Cause: fmt.Sprintf("task %s of %s %s %s", task.Name, f.where(a), verb, wait.For),
			}
		}
	}
	return model.Problem{}
}

func codeOfWait(kind model.WaitKind) model.ProblemCode {
	switch kind {
	case model.WaitForShare:
		return ShareAwaited
	case model.WaitForVault:
		return VaultAwaited
	default:
		return ValueAwaited
	}
}

func (f *finder) failingCheck(a *model.Alloc) model.Problem {
	// A new alloc has until its deadline to pass, and its rollout fails if it does not. A person's verdict has no deadline.
	update := a.GroupSpec().Update
	if a.Deployment != "" && a.Health() == model.Undecided && update != nil && update.Health.Source != model.HealthByOperator {
		return model.Problem{}
	}
	for _, service := range a.Offered() {
		for _, check := range service.Checks {
			if check.Status == model.CheckFailing && f.reached(check.Since.Add(checkPatience)) {
				return model.Problem{Code: CheckFailing, Since: check.Since, Cause: fmt.Sprintf("check %q of service %s fails in %s: %.200s",
					check.Name, service.Name, f.where(a), cmp.Or(strings.TrimSpace(check.Output), "it has no output"))}
			}
		}
	}
	return model.Problem{}
}

// notRunning finds a place in a service or system job that nothing fills.
func (f *finder) notRunning(a *model.Alloc) (p model.Problem) {
	switch {
	case a.Spec.Type.Finishes():
		return p
	case a.Cause().Failure():
		p = f.failureOf(a)
		p.Since = times.Latest(p.Since, a.Created)
	case keepsBeingInterrupted(a):
		p.Since, p.Cause = a.Created, fmt.Sprintf("%s was interrupted, as were the %d before it", f.where(a), a.Interruptions)
	case (a.Report == nil || a.Report.Status() == model.AllocPending && a.Report.Transfer == nil) && f.reached(a.Created.Add(startPatience)):
		p.Since, p.Cause = a.Created, f.where(a)+" has still not started"
	default:
		return p
	}
	p.Code, p.Cause = BelowCount, "group "+a.Group+" is below its count: "+p.Cause
	return p
}

// droppedOutput holds for allocs that have ended too: what they wrote is no less lost.
func (f *finder) droppedOutput(job *model.Job, a *model.Alloc) {
	if a.Report == nil {
		return
	}
	for i := range a.Report.Tasks {
		if task := &a.Report.Tasks[i]; task.DroppedOutput > 0 && !DiskIsFull(f.state.Node(a.Node)) {
			f.add(string(a.Node), model.Problem{
				Code: OutputDropped, Subject: f.subjectOf(job), Since: a.Created, Occurrence: fmt.Sprint(a.ID, task.DroppedOutput),
				Cause: fmt.Sprintf("%d bytes of the output of task %s of %s could not be stored", task.DroppedOutput, task.Name, f.where(a)),
			})
		}
	}
}
