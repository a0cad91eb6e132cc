package alloc

import (
	"context"
	"os"
	"testing"
	"time"

	"caravan/model"
)

func TestAgentRestartChangesNothing(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("init prestart"), spec("main")), func(w *world) {
		w.group.Services = []model.ServiceSpec{webService()}
		w.probe = func() model.CheckStatus { return model.CheckPassing }
		w.script("init", act{lasts: second})
		w.run()
		w.pass(time.Minute)
		w.forget()
		w.shutDown()
		published := w.host.published

		w.run()
		w.pass(time.Hour)
		w.expect()
		equal(w.t, "reports since the restart", w.host.published-published, 0)
	})
}

func TestStaleReportIsBroughtUpToDate(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("init prestart"), spec("main retrying")), func(w *world) {
		w.script("init", act{lasts: second})
		w.script("main", act{lasts: second, exit: failure}, act{})
		w.run()
		w.pass(time.Minute)
		w.crash()
		w.run()
		w.expect("0s start init", "1s start main", "2s start main")
		equal(w.t, "init", w.report().Task("init").Phase, model.TaskDead)
		equal(w.t, "main", w.report().Task("main").Phase, model.TaskRunning)
		equal(w.t, "restarts", w.report().Task("main").Restarts, 1)
	})
}

func TestExitWhileTheAgentIsDown(t *testing.T) {
	for name, c := range map[string]struct {
		exit  model.Exit
		stop  model.Cause
		cause string
	}{
		"success":                {cause: "finished"},
		"success, and then lost": {stop: model.CauseNodeLost, cause: "finished"},
		"failure":                {exit: failure, cause: "task failed"},
		"unknown":                {exit: model.Exit{Unknown: true}, cause: "interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(model.Batch, spec("main")), func(w *world) {
				w.run()
				w.crash()
				w.driver.endAll(c.exit, "main")
				w.run(func(r *Runner) { r.Stop(model.Stop{Cause: c.stop}) })
				w.expect("0s start main", "0s ended: "+c.cause)
			})
		})
	}
}

func TestTaskThatTheDriverForgot(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main retrying")), func(w *world) {
		w.run()
		w.shutDown()
		clear(w.driver.processes)
		w.run()
		w.expect("0s start main", "0s ended: interrupted")
	})
}

func TestCauseOutlivesACrash(t *testing.T) {
	for _, exit := range []model.Exit{{}, failure, {Unknown: true}} {
		simulate(t, newAlloc(model.Batch, spec("main retrying")), func(w *world) {
			w.script("main", act{stubborn: true})
			w.run()
			w.order(model.CauseDrainDeadline)
			w.crash()
			w.driver.endAll(exit, "main")
			w.run()
			w.expect("0s start main", "0s signal main", "0s ended: drain deadline")
			equal(w.t, "failed", w.report().Task("main").Failed, false)
		})
	}
}

func TestRestartOutlivesACrash(t *testing.T) {
	simulate(t, newAlloc(model.Batch, spec("main")), func(w *world) {
		w.script("main", act{stubborn: true})
		w.run()
		w.must(w.runner.Restart(context.Background(), "main"))
		w.crash()
		w.driver.endAll(model.Exit{}, "main") // as its signal handler would, with the work not done
		w.run()
		w.expect("0s start main", "0s signal main", "0s start main")
	})
}

func TestRestartDelayAndBudgetOutliveTheAgent(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.group.Task("main").Restart = model.Restart{Attempts: 1, Interval: time.Hour, Delay: time.Minute}
		w.script("main", act{lasts: second, exit: failure})
		w.run()
		w.pass(30 * second)
		w.shutDown()
		w.run()
		w.pass(30 * second)
		w.expect("0s start main")
		w.pass(20 * second)
		equal(w.t, "runs", w.report().Task("main").Run, 2)
		equal(w.t, "cause", w.report().Cause, model.CauseTaskFailed)
	})
}

func TestCallsWaitForAdoption(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.run()
		w.shutDown()
		w.driver.down = true
		w.run()
		time.AfterFunc(time.Hour, func() { w.driver.locked(func() { w.driver.down = false }) })
		stats, err := w.runner.Stats(context.Background())
		w.must(err)
		equal(w.t, "answered after an hour", stats["main"].UserCPU >= time.Hour, true)
		w.expect("0s start main")
	})
}

func TestDamagedNoteIsSetAside(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.run()
		w.shutDown()
		w.must(os.WriteFile(w.path(".caravan"), []byte(`{"Cause":"drai`), 0o600))
		w.run()
		w.order(model.CauseReplaced)
		w.expect("0s start main", "0s signal main", "0s ended: replaced")
	})
}

func TestServiceStartsAgainAfterAReboot(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("init prestart"), spec("main")), func(w *world) {
		w.group.Task("main").Templates = []model.Template{wordTemplate("secrets/word", model.ChangeNoop)}
		w.group.Services = []model.ServiceSpec{{Name: "web", Port: "http"}}
		w.host.setWord("one")
		w.script("init", act{lasts: second})
		w.run()
		w.pass(10 * second)
		w.forget()
		w.shutDown()
		w.cutPower()
		w.must(os.Remove(w.path("main/secrets/word")))

		w.run()
		w.pass(10 * second)
		w.expect("10s unlisted", "10s start init", "11s start main", "11s listed")
		equal(w.t, "the secret", w.file("main/secrets/word"), "WORD=one")
		equal(w.t, "attempts spent", w.report().Task("main").Budget.Spent, 0)
	})
}

func TestBatchAfterAReboot(t *testing.T) {
	for name, c := range map[string]struct {
		lasts time.Duration
		cause string
	}{"unfinished": {0, "interrupted"}, "with a recorded exit": {second, "finished"}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(model.Batch, spec("proxy prestart sidecar"), spec("main retrying")), func(w *world) {
				w.script("main", act{lasts: c.lasts})
				w.run()
				w.crash()
				w.pass(2 * second)
				w.cutPower()
				w.run()
				w.expect("0s start proxy", "0s start main", "2s ended: "+c.cause)
			})
		})
	}
}

func TestStoppedServiceDoesNotStartAfterAReboot(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.run()
		w.shutDown()
		w.cutPower()
		w.run(func(r *Runner) { r.Stop(model.Stop{Cause: model.CauseNodeLost}) })
		w.expect("0s start main", "0s ended: node lost")
	})
}

func TestHalt(t *testing.T) {
	tasks := []*model.Task{spec("proxy prestart sidecar"), spec("main"), spec("clean poststop")}
	tasks[1].ShutdownDelay = second
	halt := func(w *world) {
		w.run()
		w.forget()
		w.runner.Halt()
		w.pass(2 * second)
		w.must(w.stop())
	}
	simulate(t, newAlloc(model.Batch, tasks...), func(w *world) {
		halt(w)
		w.expect("1s signal main", "1s signal proxy", "1s ended: interrupted")
	})
	simulate(t, newAlloc(model.Service, tasks...), func(w *world) {
		halt(w)
		w.expect("1s signal main", "1s signal proxy")
		equal(w.t, "stored phase", w.host.stored.Task("main").Phase, model.TaskPending)
		w.cutPower()
		w.run()
		w.expect("2s start proxy", "2s start main")
	})
}

// Docker's driver says that a task runs until it has heard from its engine.
func TestSetupIsMadeAfreshAfterARebootThatTheDriverHasYetToNotice(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.group.Task("main").Templates = []model.Template{wordTemplate("secrets/word", model.ChangeNoop)}
		w.host.setWord("one")
		w.run()
		w.forget()
		w.shutDown()
		w.config.BootID, w.host.variables = "the next boot", nil
		w.must(os.Remove(w.path("main/secrets/word")))
		w.run()
		w.pass(time.Minute)
		w.host.setWord("two")
		w.expect("0s signal main", "1m0s start main")
		w.expectWord("two")
	})
}
