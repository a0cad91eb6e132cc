package alloc

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/drivers"
	"caravan/model"
)

func drawAlloc(t *rapid.T) *model.Alloc {
	roles := []string{"", "leader", "prestart", "prestart sidecar", "poststart", "poststart sidecar", "poststop"}
	tasks := []*model.Task{spec("main")}
	for i, role := range rapid.SliceOfN(rapid.SampledFrom(roles), 0, 3).Draw(t, "roles") {
		tasks = append(tasks, spec(fmt.Sprintf("t%d %s", i, role)))
	}
	for _, task := range tasks {
		task.Restart = model.Restart{Attempts: rapid.IntRange(0, 2).Draw(t, "attempts"), Interval: time.Hour}
		task.ShutdownDelay = time.Duration(rapid.IntRange(0, 1).Draw(t, "delay")) * second
	}
	a := newAlloc(rapid.SampledFrom([]model.JobType{model.Service, model.Batch}).Draw(t, "type"), tasks...)
	a.GroupSpec().Services = []model.ServiceSpec{{Name: "web"}}
	return a
}

// disturb does something to the alloc, its agent or its machine.
func (w *world) disturb(t *rapid.T) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	steps := []string{"wait", "crash", "restart agent", "reboot", "halt", "restart", "restart all"}
	switch rapid.SampledFrom(steps).Draw(t, "step") {
	case "crash":
		w.crash()
	case "restart agent":
		w.shutDown()
	case "halt":
		w.runner.Halt()
		w.pass(time.Minute)
		fallthrough
	case "reboot":
		w.crash()
		w.cutPower()
	case "restart":
		_ = w.runner.Restart(ctx, "") // it may find nothing to restart
		return
	case "restart all":
		_ = w.runner.RestartAll(ctx)
		return
	default:
		return
	}
	w.pass(time.Duration(rapid.IntRange(0, 3).Draw(t, "down")) * second)
	if w.host.stored == nil || w.host.stored.Live() {
		w.run()
	}
}

// Whatever happens, the world's rules hold, the alloc can be stopped, and only a task's own failure fails it.
func TestAnyHistory(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t, dir, drawAlloc(t))
			defer w.close()
			w.host.syncTakes = time.Duration(rapid.IntRange(0, 1).Draw(t, "sync")) * second
			faultless := rapid.Bool().Draw(t, "faultless")
			for _, task := range w.group.Tasks {
				a := act{stubborn: rapid.Bool().Draw(t, "stubborn"), pulls: time.Duration(rapid.IntRange(0, 2).Draw(t, "pulls")) * second}
				if isMeantToEnd(task, w.alloc.Spec.Type) || !faultless && rapid.Bool().Draw(t, "ends") {
					a.lasts = time.Duration(rapid.IntRange(1, 6).Draw(t, "lasts")) * second
				}
				if !faultless {
					a.exit = rapid.SampledFrom([]model.Exit{{}, failure, {Unknown: true}}).Draw(t, "exit")
					a.fails = rapid.SampledFrom([]error{nil, nil, nil, &drivers.StartError{Retry: true}}).Draw(t, "fails")
				}
				w.script(task.Name, a)
			}
			w.run()
			for range rapid.IntRange(0, 8).Draw(t, "steps") {
				w.pass(time.Duration(rapid.IntRange(0, 4).Draw(t, "pause")) * second)
				w.disturb(t)
			}
			w.pass(5 * time.Minute)
			if w.report().Live() && faultless && (w.alloc.Spec.Type == model.Batch || len(w.report().Services) == 0) {
				t.Errorf("the alloc is stuck: %+v", w.report().Tasks)
			}
			w.order(model.CauseDrained)
			w.pass(5 * time.Minute)
			if w.report().Live() || faultless && w.report().Cause.Failure() {
				t.Errorf("the alloc is left with %q: %+v", w.report().Cause, w.report().Tasks)
			}
			t.Log(w.diary)
		})
	})
}

// However often the agent dies, each task of a batch alloc runs exactly once.
func TestCrashesRunNothingTwice(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t, dir, newAlloc(model.Batch, spec("a prestart"), spec("b"), spec("c"), spec("d poststart"), spec("e poststop")))
			defer w.close()
			w.host.syncTakes = time.Duration(rapid.IntRange(0, 1).Draw(t, "sync")) * second
			for _, task := range w.group.Tasks {
				w.script(task.Name, act{lasts: time.Duration(rapid.IntRange(1, 3).Draw(t, "lasts")) * second})
			}
			for _, lives := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 8).Draw(t, "lives") {
				w.run()
				w.pass(time.Duration(lives) * second)
				w.crash()
				w.pass(time.Duration(rapid.IntRange(0, 2).Draw(t, "down")) * second)
			}
			w.run()
			w.pass(time.Minute)
			equal(t, "cause", w.report().Cause, model.CauseFinished)
			for _, task := range w.group.Tasks {
				equal(t, "starts of "+task.Name, strings.Count(strings.Join(w.diary, "\n"), "start "+task.Name), 1)
			}
		})
	})
}

// A policy never allows more restarts in an interval than it says, nor sooner than its delay.
func TestRestartPolicyBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := model.Restart{
			Attempts: rapid.IntRange(0, 3).Draw(t, "attempts"), Interval: time.Minute, Delay: 4 * second,
			Mode: rapid.SampledFrom([]model.RestartMode{model.RestartThenFail, model.RestartThenDelay}).Draw(t, "mode"),
		}
		var budget model.RestartBudget
		now := time.Unix(0, 0)
		for _, lasts := range rapid.SliceOf(rapid.IntRange(0, 40)).Draw(t, "runs") {
			now = now.Add(time.Duration(lasts) * second)
			left, delay, again := nextRestart(policy, budget, now, rapid.Float64Range(0, 1).Draw(t, "chance"))
			spent := left.Spent > policy.Attempts
			switch {
			case again != (!spent || policy.Mode == model.RestartThenDelay):
				t.Fatalf("again is %v with %+v", again, left)
			case !again:
				return
			case delay < policy.Delay || !spent && delay > 5*second:
				t.Fatalf("the delay is %v", delay)
			case spent && now.Add(delay).Before(left.Since.Add(policy.Interval)):
				t.Fatalf("restart %d comes within the interval", left.Spent)
			}
			budget, now = left, now.Add(delay)
		}
	})
}
