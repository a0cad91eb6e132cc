package alloc

import (
	"time"

	"caravan/model"
)

// maxJitter is the share by which a restart delay may grow, so that tasks which failed together part ways.
const maxJitter = 0.25

// isMeantToEnd reports whether a task that exits with 0 is done, rather than in need of a restart.
func isMeantToEnd(task *model.Task, job model.JobType) bool {
	if task.Hook == model.Main {
		return job.Finishes()
	}
	return !task.Sidecar
}

// nextRestart spends an attempt on a failure, and says whether and how soon the task starts again.
// An interval begins with its first failure. Chance is a random number from 0 to 1.
func nextRestart(policy model.Restart, budget model.RestartBudget, now time.Time, chance float64) (
	left model.RestartBudget, delay time.Duration, again bool,
) {
	if budget.Spent == 0 || now.Sub(budget.Since) >= policy.Interval {
		budget = model.RestartBudget{Since: now}
	}
	budget.Spent++
	delay = policy.Delay + time.Duration(chance*maxJitter*float64(policy.Delay))
	switch {
	case budget.Spent <= policy.Attempts:
		return budget, delay, true
	case policy.Mode == model.RestartThenDelay:
		// The second bound holds if the clock has been set back.
		return budget, max(delay, min(budget.Since.Add(policy.Interval).Sub(now), policy.Interval)), true
	default:
		return budget, 0, false
	}
}

// countFailure adds the failure that a task's last event tells of to its series.
func countFailure(task *model.TaskState, now time.Time) {
	last := task.Events[len(task.Events)-1]
	var ran time.Duration
	if last.Exit != nil {
		ran = now.Sub(task.Started)
	}
	failures := task.Failures.After(ran, now)
	failures.Reason = last.Message
	if last.Exit != nil {
		failures.OutOfMemory, failures.PeakMemory = last.Exit.OOMKilled, last.PeakMemory
	}
	// Of a task that was killed for a failing check, the exit status says nothing.
	if n := len(task.Events); n > 1 && task.Events[n-2].Type == EventRestartSignaled {
		failures.Reason = task.Events[n-2].Message
	}
	task.Failures = failures
}

// failuresInARow counts the failing probes in a row that lead to a check_restart.
type failuresInARow int

// after returns the count after a probe of a task that has run for so long, and whether to restart the task.
func (n failuresInARow) after(rule model.CheckRestart, status model.CheckStatus, age time.Duration) (count failuresInARow, restart bool) {
	failing := status == model.CheckFailing || status == model.CheckWarning && !rule.IgnoreWarnings
	if !failing || age < rule.Grace {
		return 0, false
	}
	return n + 1, rule.Limit > 0 && int(n+1) >= rule.Limit
}
