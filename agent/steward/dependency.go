package steward

import (
	"maps"
	"slices"

	"caravan/model"
	"caravan/scheduler"
)

// dependents are this steward's jobs that name one job in caravan_after.
type dependents struct {
	// told is the result that they were last given. They get a pass only when it changes, so that a thousand
	// dispatches which wait for a service do not each look at every one of its reports.
	told scheduler.Result
	jobs map[model.JobKey]bool
}

// dependencies has the dependents by the job that they name.
type dependencies map[model.JobKey]*dependents

func (d dependencies) forget(key model.JobKey) {
	for named, waiting := range d {
		delete(waiting.jobs, key)
		if len(waiting.jobs) == 0 {
			delete(d, named)
		}
	}
}

// watchDependencies has a job get another pass when any job that it names stands otherwise than in its snapshot.
func (t *transition) watchDependencies(sn *snapshot) {
	for _, named := range slices.SortedFunc(maps.Keys(sn.Dependencies), model.JobKey.Compare) {
		if t.dependencies[named] == nil {
			t.dependencies[named] = &dependents{jobs: map[model.JobKey]bool{}}
		}
		waiting := t.dependencies[named]
		delete(waiting.jobs, sn.Job.Key) // this pass has the result already
		t.tell(waiting, sn.Dependencies[named])
		waiting.jobs[sn.Job.Key] = true
	}
}

// reviewDependencies judges anew the named jobs that the news bears on.
func (t *transition) reviewDependencies(n news) {
	for _, named := range slices.SortedFunc(maps.Keys(n.named), model.JobKey.Compare) {
		if waiting := t.dependencies[named]; waiting != nil {
			t.tell(waiting, scheduler.AsDependency(named, t.view))
		}
	}
}

func (t *transition) tell(waiting *dependents, result scheduler.Result) {
	if result == waiting.told {
		return
	}
	waiting.told = result
	for _, key := range slices.SortedFunc(maps.Keys(waiting.jobs), model.JobKey.Compare) {
		if job := t.view.Job(key); job != nil {
			t.agenda.add(job)
		}
	}
}

// jobExpired says that a batch job has been dead for long enough to be deleted. It stays while another job names it:
//
//  1. A migration succeeds, and the service that waits for it starts.
//  2. Two days later the migration is collected.
//  3. The service's next version would wait for a job that does not exist.
type jobExpired struct{ premise premise }

func (e jobExpired) happen(t *transition) {
	key := e.premise.key
	if slices.ContainsFunc(t.view.Jobs(), func(job *model.Job) bool { return slices.Contains(job.Dependencies(), key) }) {
		t.wakeIn(key, longestSleep)
		return
	}
	t.premises = append(t.premises, e.premise)
	t.write(erase, e.premise.job)
}
