package jobspec

import (
	"cmp"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

// The shortest times that Nomad accepts. They keep a failing task from spinning.
const (
	minRestartInterval    = 5 * time.Second
	minRescheduleDelay    = 5 * time.Second
	minRescheduleInterval = 15 * time.Second
)

func compileUpdate(in *api.UpdateStrategy, jobType model.JobType, at place) *model.Update {
	if in == nil {
		return nil
	}
	if jobType.Finishes() {
		at.errorf("", "a %s job has no rollouts; remove the block", jobType)
		return nil
	}
	source := oneOf(at, "health_check", *in.HealthCheck, model.HealthByChecks, model.HealthByTaskStates, model.HealthByOperator)
	update := &model.Update{
		MaxParallel:      atLeast(at, "max_parallel", *in.MaxParallel, 0),
		Health:           compileHealthRule(source, *in.MinHealthyTime, *in.HealthyDeadline, at),
		ProgressDeadline: atLeast(at, "progress_deadline", *in.ProgressDeadline, 0),
		Stagger:          atLeast(at, "stagger", *in.Stagger, time.Nanosecond),
		Canary:           within(at, "canary", *in.Canary, 0, model.MaxCount),
		AutoPromote:      *in.AutoPromote,
		AutoRevert:       *in.AutoRevert,
	}
	at.moot(update.Stagger != *api.DefaultUpdateStrategy().Stagger, "stagger",
		"each step of a rollout follows the health of the last; use min_healthy_time")
	if update.AutoPromote && update.Canary == 0 {
		at.errorf("auto_promote", "needs canary to be 1 or more")
	}
	if update.ProgressDeadline > 0 && update.Health.Deadline >= update.ProgressDeadline {
		at.errorf("healthy_deadline", "%v must be less than progress_deadline, %v", update.Health.Deadline, update.ProgressDeadline)
	}
	if update.MaxParallel == 0 {
		at.moot(update.Canary > 0 || update.AutoRevert, "", "max_parallel = 0 swaps all allocs at once, with no canaries or revert")
		return nil
	}
	return update
}

func compileMigrate(in *api.MigrateStrategy, jobType model.JobType, at place) model.Migrate {
	if in == nil {
		return model.Migrate{}
	}
	if jobType != model.Service {
		at.errorf("", "a drain moves only service jobs, not %s jobs; remove the block", jobType)
	}
	source := oneOf(at, "health_check", *in.HealthCheck, model.HealthByChecks, model.HealthByTaskStates)
	return model.Migrate{
		MaxParallel: atLeast(at, "max_parallel", *in.MaxParallel, 0),
		Health:      compileHealthRule(source, *in.MinHealthyTime, *in.HealthyDeadline, at),
	}
}

func compileHealthRule(source model.HealthSource, minTime, deadline time.Duration, at place) model.HealthRule {
	if atLeast(at, "min_healthy_time", minTime, 0) >= deadline {
		at.errorf("min_healthy_time", "%v must be less than healthy_deadline, %v", minTime, deadline)
	}
	return model.HealthRule{Source: source, MinTime: minTime, Deadline: deadline}
}

func compileReschedule(in *api.ReschedulePolicy, jobType model.JobType, at place) model.Reschedule {
	if in == nil {
		return model.Reschedule{}
	}
	if jobType.PerNode() {
		at.errorf("", "the allocs of a %s job belong to their nodes; remove the block", jobType)
		return model.Reschedule{}
	}
	r := model.Reschedule{
		Attempts:      atLeast(at, "attempts", *in.Attempts, 0),
		Interval:      *in.Interval,
		Unlimited:     *in.Unlimited,
		Delay:         *in.Delay,
		DelayFunction: model.DelayFunction(*in.DelayFunction),
		MaxDelay:      *in.MaxDelay,
	}
	if r.Attempts <= 0 && !r.Unlimited {
		return r
	}
	oneOf(at, "delay_function", *in.DelayFunction, model.ConstantDelay, model.ExponentialDelay, model.FibonacciDelay)
	switch {
	case r.Attempts > 0 && r.Unlimited:
		at.errorf("unlimited", "contradicts attempts = %d; set unlimited = false or attempts = 0", r.Attempts)
	case r.Delay < minRescheduleDelay:
		atLeast(at, "delay", r.Delay, minRescheduleDelay)
	case r.DelayFunction != model.ConstantDelay && r.MaxDelay < r.Delay:
		at.errorf("max_delay", "%v must be at least delay, %v", r.MaxDelay, r.Delay)
	case r.Unlimited:
	case r.Interval < minRescheduleInterval:
		atLeast(at, "interval", r.Interval, minRescheduleInterval)
	case attemptsThatFit(r) < r.Attempts:
		at.errorf("attempts", "only %d fit into an interval of %v with these delays; lengthen the interval",
			attemptsThatFit(r), r.Interval)
	}
	return r
}

// attemptsThatFit counts as Nomad does, so that the same jobs pass: a delay that is still growing need only fit
// into the interval by itself, and the steady delays after it add up.
func attemptsThatFit(r model.Reschedule) int {
	if r.DelayFunction == model.ConstantDelay {
		return int(r.Interval / r.Delay)
	}
	var previous time.Duration
	attempts, delay := 0, r.Delay
	for ; delay <= r.MaxDelay && delay > 0; attempts++ {
		if delay > r.Interval {
			return attempts
		}
		if r.DelayFunction == model.FibonacciDelay {
			previous, delay = delay, delay+previous
		} else {
			previous, delay = delay, 2*delay
		}
	}
	return attempts + int((r.Interval-previous)/r.MaxDelay)
}

func compileRestart(in *api.RestartPolicy, at place) model.Restart {
	r := model.Restart{
		Attempts:        max(*in.Attempts, 0),
		Interval:        atLeast(at, "interval", *in.Interval, minRestartInterval),
		Delay:           atLeast(at, "delay", *in.Delay, 0),
		Mode:            oneOf(at, "mode", *in.Mode, model.RestartThenFail, model.RestartThenDelay),
		RenderTemplates: *in.RenderTemplates,
	}
	if r.Attempts == 0 && r.Mode == model.RestartThenDelay {
		at.errorf("mode", `"delay" contradicts attempts = 0; use "fail" to never restart`)
	}
	if r.Delay > 0 && r.Interval > 0 && r.Attempts > int(r.Interval/r.Delay) {
		at.errorf("attempts", "%d restarts, %v apart, do not fit into an interval of %v", r.Attempts, r.Delay, r.Interval)
	}
	return r
}

// compileDisconnect also reads the three settings of a group that the disconnect block has replaced.
//
//nolint:staticcheck // Older job files still use the deprecated settings.
func compileDisconnect(group *api.TaskGroup, jobType model.JobType, groupAt place) model.Disconnect {
	at := groupAt.in("disconnect")
	d := model.Disconnect{
		Replace:   !valueOf(group.PreventRescheduleOnLost),
		LostAfter: atLeast(groupAt, "max_client_disconnect", valueOf(group.MaxClientDisconnect), 0),
		StopAfter: atLeast(groupAt, "stop_after_client_disconnect", valueOf(group.StopAfterClientDisconnect), 0),
		Survivor:  model.BestScore,
	}
	if in := group.Disconnect; in != nil {
		if !d.Replace || d.LostAfter > 0 || d.StopAfter > 0 {
			at.errorf("", "replaces max_client_disconnect, stop_after_client_disconnect and prevent_reschedule_on_lost; remove those")
		}
		d = model.Disconnect{
			Replace:   *in.Replace,
			LostAfter: atLeast(at, "lost_after", valueOf(in.LostAfter), 0),
			StopAfter: atLeast(at, "stop_on_client_after", valueOf(in.StopOnClientAfter), 0),
			Survivor: oneOf(at, "reconcile", cmp.Or(*in.Reconcile, string(model.BestScore)),
				model.BestScore, model.KeepOriginal, model.KeepReplacement, model.LongestRunning),
		}
	}
	if d.StopAfter > 0 && d.LostAfter > 0 {
		at.errorf("stop_on_client_after", "contradicts lost_after, which keeps the alloc running; set one of them")
	}
	if d.StopAfter > 0 && jobType.PerNode() {
		at.errorf("stop_on_client_after", "is for service and batch jobs, not %s jobs", jobType)
	}
	return d
}
