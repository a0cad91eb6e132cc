package alloc

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"caravan/model"
)

func webService() model.ServiceSpec {
	return model.ServiceSpec{Name: "web", Port: "http", Checks: []model.Check{
		{Name: "alive", Type: model.TCPCheck, Interval: 10 * second, Timeout: second},
	}}
}

// deploy makes the alloc part of a deployment, with a check that passes between two times.
func (w *world) deploy(from, until time.Duration) {
	w.alloc.Deployment = "first"
	w.group.Update = &model.Update{Health: model.HealthRule{Source: model.HealthByChecks, MinTime: 20 * second, Deadline: time.Minute}}
	w.group.Services = []model.ServiceSpec{webService()}
	w.probe = func() model.CheckStatus {
		if age := time.Since(w.began); from <= age && age < until {
			return model.CheckPassing
		}
		return model.CheckFailing
	}
}

func (w *world) expectVerdict(verdict model.Verdict, earliest, latest time.Duration) {
	w.t.Helper()
	health := w.report().Health
	if at := health.Time.Sub(w.began); health.Verdict != verdict || health.Deployment != w.alloc.Deployment || at < earliest || at > latest {
		w.t.Errorf("got %+v after %v, want %s between %v and %v", health, at, verdict, earliest, latest)
	}
}

func TestMinHealthyTimeCountsFromTheFirstPass(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.deploy(4*second, time.Hour)
		w.run()
		w.pass(10 * time.Minute)
		w.expectVerdict(model.Healthy, 24*second, 25*second)
		equal(w.t, "reports: started, passing, healthy", w.host.published, 3)

		services, err := w.runner.Checks(context.Background())
		w.must(err)
		if latest := services[0].Checks[0].Output; latest == w.report().Services[0].Checks[0].Output {
			t.Errorf("the latest output is %q, as when the status changed", latest)
		}
	})
}

func TestUnhealthyAtTheDeadline(t *testing.T) {
	for name, passing := range map[string][2]time.Duration{"never": {}, "briefly": {0, 15 * second}, "late": {50 * second, time.Hour}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
				w.deploy(passing[0], passing[1])
				w.group.Update.Health.MinTime = 25 * second
				w.run()
				w.pass(10 * time.Minute)
				w.expectVerdict(model.Unhealthy, time.Minute, time.Minute)
				w.expectEvents("main", EventStarted, EventUnhealthy)
			})
		})
	}
}

func TestWhatCountsForHealth(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		want   model.Verdict
	}{
		"task states":      {func(w *world) { w.group.Update.Health.Source = model.HealthByTaskStates }, model.Healthy},
		"an operator":      {func(w *world) { w.group.Update.Health.Source = model.HealthByOperator }, model.Undecided},
		"an ignored check": {func(w *world) { w.group.Services[0].Checks[0].OnUpdate = model.IgnoreCheck }, model.Healthy},
		"a warning":        {func(w *world) { w.probe = func() model.CheckStatus { return model.CheckWarning } }, model.Unhealthy},
		"an ignored warning": {func(w *world) {
			w.probe = func() model.CheckStatus { return model.CheckWarning }
			w.group.Services[0].Checks[0].OnUpdate = model.IgnoreWarnings
		}, model.Healthy},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
				w.deploy(0, 0)
				c.change(w)
				w.run()
				w.pass(time.Hour)
				equal(w.t, "verdict", w.report().Health.Verdict, c.want)
			})
		})
	}
}

func TestUpdateInPlace(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.deploy(0, 2*time.Hour)
		w.alloc.Canary = true
		w.group.Services[0].Tags, w.group.Services[0].CanaryTags = []string{"live-${NOMAD_ALLOC_INDEX}"}, []string{"canary"}
		w.run()
		w.pass(time.Hour)
		before := w.report().Services[0]
		equal(w.t, "a canary's tags", before.Tags, []string{"canary"})

		w.update(func(p *model.Placement, _ *model.Group) { p.Canary = false })
		equal(w.t, "tags once promoted", w.report().Services[0].Tags, []string{"live-2"})
		equal(w.t, "checks once promoted", w.report().Services[0].Checks, before.Checks)

		w.update(func(p *model.Placement, g *model.Group) {
			p.Deployment, g.Services[0] = "second", webService()
			g.Services[0].Checks[0].Interval = second
		})
		equal(w.t, "the verdict is for", w.report().Health.Deployment, "first")
		w.pass(time.Minute)
		w.expectVerdict(model.Healthy, time.Hour+20*second, time.Hour+20*second)
		w.expect("0s start main", "0s listed")

		w.update(func(_ *model.Placement, g *model.Group) { g.Services = nil })
		w.expect("1h1m0s unlisted")
	})
}

func TestCheckRestartGivesANewGraceEachTime(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main retrying")), func(w *world) {
		w.deploy(0, 0)
		w.group.Services[0].Checks[0].Restart = &model.CheckRestart{Limit: 2, Grace: 25 * second}
		w.run()
		w.pass(time.Hour)
		w.expect("0s start main", "0s listed",
			"40s unlisted", "40s signal main", "40s start main", "40s listed",
			"1m20s unlisted", "1m20s signal main", "1m20s start main", "1m20s listed",
			"2m0s unlisted", "2m0s signal main", "2m0s ended: task failed")
	})
}

func TestCheckRestartWaitsTheRestartDelay(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main retrying"), spec("other poststart sidecar")), func(w *world) {
		w.deploy(0, 0)
		w.group.Task("main").Restart.Delay = time.Minute
		w.group.Services[0].Checks[0].Task = "main"
		w.group.Services[0].Checks[0].Restart = &model.CheckRestart{Limit: 1}
		w.run()
		w.forget()
		w.pass(69 * second)
		w.expect("10s unlisted", "10s signal main")
		equal(w.t, "attempts spent", w.report().Task("main").Budget.Spent, 1)
	})
}

func TestCrashedTaskLeavesTheCatalog(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main retrying")), func(w *world) {
		w.group.Services = []model.ServiceSpec{{Name: "group", Port: "http"}, {Name: "task", Task: "main"}}
		w.script("main", act{lasts: second, exit: failure}, act{pulls: second})
		w.run()
		w.pass(time.Minute)
		w.expect("0s start main", "0s listed", "1s unlisted", "2s start main", "2s listed")
		equal(w.t, "services", len(w.report().Services), 2)
	})
}

func TestScriptCheck(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.group.Services = []model.ServiceSpec{{Name: "db", Checks: []model.Check{{
			Name: "ping", Type: model.ScriptCheck, Task: "main", Command: "ping", Args: []string{"${NOMAD_PORT_http}"},
			Interval: time.Minute, Timeout: second,
		}}}}
		w.driver.execExit = failure
		w.run()
		w.pass(time.Millisecond)
		result := w.report().Services[0].Checks[0]
		equal(w.t, "result", fmt.Sprint(result.Status, " ", result.Output), "warning output")
		w.expect("0s start main", "0s listed", "0s exec ping 80")
	})
}

func TestScriptsHaveTheVariablesOfTheirTask(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("other prestart sidecar"), spec("main")), func(w *world) {
		args := []string{"${NOMAD_TASK_NAME}", "${OWN}", "${WORD}"}
		main, words := w.group.Task("main"), wordTemplate("local/env", model.ChangeScript)
		words.Env, words.Splay = true, 0
		words.ChangeScript = &model.Script{Command: "reload", Args: args, Timeout: second}
		main.Env, main.Templates = map[string]string{"OWN": "own"}, []model.Template{words}
		w.group.Services = []model.ServiceSpec{{Name: "db", Checks: []model.Check{{
			Name: "ping", Type: model.ScriptCheck, Task: "main", Command: "${NOMAD_TASK_DIR}/ping", Args: args,
			Interval: time.Minute, Timeout: second,
		}}}}
		// The service is listed, for its sidecar, before the task's template has been rendered.
		w.run()
		w.host.setWord("one")
		w.pass(90 * second)
		w.host.setWord("two")
		w.pass(10 * second)
		diary := strings.Join(w.diary, "\n")
		for _, want := range []string{"exec " + w.path("main/local/ping") + " main own one", "exec reload main own two"} {
			if !strings.Contains(diary, want) {
				w.t.Errorf("%q is not in:\n%s", want, diary)
			}
		}
	})
}

func TestAServiceIsReportedAsUnlistedWhileItsTaskStartsOrRestarts(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main"), spec("clean poststop")), func(w *world) {
		w.group.Task("main").Templates = []model.Template{wordTemplate("local/word", model.ChangeNoop)}
		w.group.Services = []model.ServiceSpec{
			{Name: "ring", Task: "main", Port: "http"}, {Name: "cleaner", Task: "clean", Port: "http"},
		}
		w.script("main", act{stubborn: true})
		w.run()
		unlisted := w.report().Unlisted
		equal(w.t, "how many are unlisted before the start", len(unlisted), 1)

		w.host.setWord("one")
		w.pass(second)
		equal(w.t, "listed", w.report().Services, unlisted)
		equal(w.t, "unlisted while it runs", w.report().Unlisted, nil)

		w.must(w.runner.Restart(context.Background(), "main"))
		equal(w.t, "unlisted while it restarts", w.report().Unlisted, unlisted)
		w.order(model.CauseJobStopped)
		equal(w.t, "unlisted while it stops", w.report().Unlisted, nil)
	})
}

func TestAddressModes(t *testing.T) {
	for want, service := range map[string]model.ServiceSpec{
		"127.0.0.1:20001":   {Port: "http"},
		"127.0.0.1:8080":    {Port: "8080", AddressMode: model.AddressHost},
		"127.0.0.1:0":       {},
		"172.26.64.2:80":    {Port: "http", AddressMode: model.AddressAlloc},
		"172.26.64.2:9":     {Port: "9", AddressMode: model.AddressDriver, Task: "main"},
		"n1.internal:20001": {Port: "http", Address: "${node.unique.name}.internal"},
	} {
		simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
			w.group.Network.Mode, w.group.Services = model.BridgeNetworking, []model.ServiceSpec{service}
			w.run()
			listed := w.report().Services[0]
			equal(w.t, "address", fmt.Sprint(listed.Address, ":", listed.Port), want)
		})
	}
}

func TestServiceWithNoAddressFailsItsTask(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.group.Services = []model.ServiceSpec{{Name: "web", Task: "main", Port: "http", AddressMode: model.AddressDriver}}
		w.run()
		w.expect("0s start main", "0s signal main", "0s ended: task failed")
		w.expectEvents("main", EventHookFailed, EventKilling, EventTerminated, EventKilled)
	})
}
