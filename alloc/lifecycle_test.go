package alloc

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"caravan/drivers"
	"caravan/model"
)

const second = time.Second

var failure = model.Exit{Code: 1}

func TestBatchTaskFinishes(t *testing.T) {
	simulate(t, newAlloc(model.Batch, spec("main")), func(w *world) {
		w.group.ShutdownDelay = time.Hour
		w.host.syncTakes = second
		w.script("main", act{lasts: 2 * second})
		w.run()
		w.pass(time.Minute)
		w.expect("1s start main", "4s ended: finished")
		w.expectEvents("main", EventReceived, EventTaskSetup, EventStarted, EventTerminated)
		equal(w.t, "reports after the first", w.host.published, 3)
		w.must(w.stop())
	})
}

func TestRestartPolicy(t *testing.T) {
	for name, c := range map[string]struct {
		kind  model.JobType
		act   act
		cause string
	}{
		"a failure":               {model.Batch, act{lasts: second, exit: failure}, "task failed"},
		"a service that exits, 0": {model.Service, act{lasts: second}, "task failed"},
		"no memory":               {model.Service, act{lasts: second, exit: model.Exit{Code: 137, OOMKilled: true}}, "out of memory"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(c.kind, spec("main retrying")), func(w *world) {
				w.script("main", c.act)
				w.run()
				w.pass(time.Minute)
				w.expect("0s start main", "1s start main", "2s start main", "3s ended: "+c.cause)
				w.expectEvents("main", EventRestarting, EventStarted, EventTerminated, EventNotRestarting)
				state := w.report().Task("main")
				equal(w.t, "restarts", state.Restarts, 2)
				equal(w.t, "failed", state.Failed, true)
				equal(w.t, "events kept", len(state.Events), maxEvents)
			})
		})
	}
}

func TestHooksRunInOrder(t *testing.T) {
	a := newAlloc(model.Batch,
		spec("clean poststop"), spec("tell poststart"), spec("main"), spec("proxy prestart sidecar"), spec("init prestart"))
	simulate(t, a, func(w *world) {
		w.group.Task("proxy").ShutdownDelay = time.Hour
		w.script("init", act{lasts: 2 * second})
		w.script("proxy", act{pulls: second})
		w.script("main", act{pulls: second, lasts: 2 * second})
		w.script("tell", act{lasts: 3 * second})
		w.script("clean", act{lasts: second})
		w.run()
		w.pass(time.Minute)
		w.expect("0s start init", "1s start proxy", "3s start main", "3s start tell",
			"6s signal proxy", "6s start clean", "7s ended: finished")
		w.expectEvents("proxy", EventMainDead, EventKilling, EventTerminated, EventKilled)
	})
}

func TestFailedPrestartTaskFailsTheAlloc(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("init prestart"), spec("main"), spec("clean poststop")), func(w *world) {
		w.script("init", act{lasts: second, exit: failure})
		w.script("clean", act{lasts: second})
		w.run()
		w.pass(time.Minute)
		w.expect("0s start init", "1s start clean", "2s ended: task failed")
		w.expectEvents("main", EventSiblingFailed, EventKilled)
		equal(w.t, "health", w.report().Health.Verdict, model.Unhealthy)
	})
}

func TestFailedPoststopTaskFailsTheAlloc(t *testing.T) {
	simulate(t, newAlloc(model.Batch, spec("main"), spec("upload poststop")), func(w *world) {
		w.script("main", act{lasts: second})
		w.script("upload", act{lasts: second, exit: failure})
		w.run()
		w.pass(time.Minute)
		w.expect("0s start main", "1s start upload", "2s ended: task failed")
	})
}

func TestStopKeepsFinishedWorkFinished(t *testing.T) {
	simulate(t, newAlloc(model.Batch, spec("main"), spec("upload poststop")), func(w *world) {
		w.group.Task("upload").Restart = model.Restart{Interval: time.Hour, Mode: model.RestartThenDelay}
		w.script("main", act{lasts: second})
		w.script("upload", act{lasts: second, exit: failure})
		w.run()
		w.pass(time.Minute)
		w.order(model.CauseAllocStopped)
		w.expect("0s start main", "1s start upload", "1m0s ended: finished")
	})
}

func TestLeaderEndsItsGroup(t *testing.T) {
	simulate(t, newAlloc(model.Batch, spec("boss leader"), spec("help")), func(w *world) {
		w.script("boss", act{pulls: second, lasts: second})
		w.script("help", act{stubborn: true})
		w.run()
		w.pass(time.Minute)
		w.expect("0s start help", "1s start boss", "2s signal help", "7s kill help", "7s ended: finished")
		w.expectEvents("help", EventLeaderDead, EventKilling, EventTerminated, EventKilled)
		equal(w.t, "failed", w.report().Task("help").Failed, false)
	})
}

func TestStopOrder(t *testing.T) {
	a := newAlloc(model.Service, spec("logs poststart sidecar"), spec("help"), spec("boss leader"), spec("clean poststop"))
	simulate(t, a, func(w *world) {
		w.script("boss", act{stubborn: true})
		w.script("clean", act{lasts: second})
		w.run()
		w.forget()
		w.order(model.CauseDrained)
		equal(w.t, "the cause, at once", w.report().Cause, model.CauseDrained)
		w.order(model.CauseJobStopped)
		w.pass(time.Minute)
		w.expect("0s signal boss", "5s kill boss", "5s signal help", "5s signal logs", "5s start clean", "6s ended: drained")
		equal(w.t, "status", w.report().Status(), model.AllocComplete)
	})
}

func TestRestartsFollowTheOrderOfAStop(t *testing.T) {
	var status atomic.Pointer[model.CheckStatus]
	for name, restart := range map[string]func(*world){
		"by an operator":   func(w *world) { w.must(w.runner.Restart(context.Background(), "")) },
		"with all hooks":   func(w *world) { w.must(w.runner.RestartAll(context.Background())) },
		"for a template":   func(w *world) { w.host.setWord("two") },
		"by check_restart": func(*world) { status.Store(new(model.CheckFailing)) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(model.Service, spec("proxy prestart sidecar retrying"), spec("boss leader retrying")), func(w *world) {
				for _, task := range w.group.Tasks {
					task.Templates = []model.Template{wordTemplate("local/word", model.ChangeRestart)}
					task.Templates[0].Splay, task.ShutdownDelay = 0, second
				}
				w.group.Services = []model.ServiceSpec{{Name: "web", Port: "http", Checks: []model.Check{{
					Name: "up", Type: model.TCPCheck, Interval: second, Timeout: second, Restart: &model.CheckRestart{Limit: 1},
				}}}}
				status.Store(new(model.CheckPassing))
				w.probe = func() model.CheckStatus { return *status.Load() }
				w.script("boss", act{stubborn: true})
				w.host.setWord("one")
				w.run()
				w.pass(time.Minute)
				w.forget()
				restart(w)
				w.pass(time.Minute)
				var ends []string
				for _, line := range w.diary {
					if _, what, _ := strings.Cut(line, " "); strings.HasPrefix(what, "signal") || strings.HasPrefix(what, "kill") {
						ends = append(ends, what)
					}
				}
				equal(w.t, "the first steps", ends[:min(3, len(ends))], []string{"signal boss", "kill boss", "signal proxy"})
			})
		})
	}
}

func TestShutdownDelayOnRestartAndStop(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		main := w.group.Task("main")
		main.ShutdownDelay, main.KillTimeout, w.config.MaxKillTimeout = 3*second, time.Hour, 2*second
		w.group.Services = []model.ServiceSpec{{Name: "web", Task: "main", Port: "http"}}
		w.script("main", act{stubborn: true})
		w.run()
		w.must(w.runner.Restart(context.Background(), "main"))
		w.pass(10 * second)
		w.expect("0s start main", "0s listed", "0s unlisted", "3s signal main", "5s kill main", "5s start main", "5s listed")
		equal(w.t, "attempts spent", w.report().Task("main").Budget.Spent, 0)

		w.order(model.CauseReplaced)
		w.pass(time.Minute)
		w.expect("10s unlisted", "13s signal main", "15s kill main", "15s ended: replaced")
	})
}

func TestGroupShutdownDelay(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.group.ShutdownDelay, w.group.Task("main").ShutdownDelay = 4*second, second
		w.group.Services = []model.ServiceSpec{{Name: "web", Port: "http"}}
		w.run()
		w.must(w.runner.Restart(context.Background(), ""))
		w.pass(10 * second)
		w.expect("0s start main", "0s listed", "0s unlisted", "5s signal main", "5s start main", "5s listed")

		w.order(model.CauseScaledDown)
		w.pass(2 * second)
		w.runner.Stop(model.Stop{Cause: model.CauseJobStopped, NoDelay: true})
		w.expect("10s unlisted", "12s signal main", "12s ended: scaled down")
	})
}

func TestKillSignal(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.group.Task("main").KillSignal = "SIGQUIT"
		w.run()
		w.order(model.CauseJobStopped)
		w.pass(time.Minute)
		w.expect("0s start main", "0s quit main", "5s kill main", "5s ended: job stopped")
	})
}

func TestAllocStoppedBeforeItBeganStartsNothing(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main"), spec("clean poststop")), func(w *world) {
		w.run(func(r *Runner) { r.Stop(model.Stop{Cause: model.CauseJobStopped}) })
		w.expect("0s ended: job stopped")
	})
}

func TestMaxRunDuration(t *testing.T) {
	simulate(t, newAlloc(model.Batch, spec("main retrying")), func(w *world) {
		w.group.MaxRunDuration = time.Minute
		w.script("main", act{lasts: second, exit: failure}, act{})
		w.run()
		w.pass(30 * second)
		w.shutDown()
		w.run()
		w.pass(time.Hour)
		w.expect("0s start main", "1s start main", "1m0s signal main", "1m0s ended: timed out")
	})
}

func TestFullDisk(t *testing.T) {
	simulate(t, newAlloc(model.Batch, spec("main")), func(w *world) {
		w.host.diskFull = true
		w.run()
		w.pass(time.Hour)
		w.expect()
		equal(w.t, "reports while retrying", w.host.published, 1)

		w.host.locked(func() { w.host.diskFull = false })
		w.pass(5 * second)
		equal(w.t, "status", w.report().Status(), model.AllocRunning)

		w.forget()
		w.host.locked(func() { w.host.diskFull = true })
		w.order(model.CauseJobStopped)
		w.expect("1h0m5s signal main", "1h0m5s ended: job stopped")
	})
}

func TestStartFailures(t *testing.T) {
	stalled := act{pulls: time.Minute, fails: &drivers.StartError{Message: "the pull timed out", Retry: true}}
	for name, c := range map[string]struct {
		acts []act
		want []string
	}{
		"that may pass follow the policy": {[]act{stalled}, []string{"3m0s ended: task failed"}},
		"that pass":                       {[]act{stalled, {}}, []string{"1m0s start main"}},
		"that cannot pass are final":      {[]act{{fails: &drivers.StartError{}}, {}}, []string{"0s ended: task failed"}},
		"after the run began start it once": {
			[]act{{fails: errors.New("the plugin died"), begins: true}}, []string{"0s start main"},
		},
		"after the run began, and then for want of a plugin, do not lose it": {
			[]act{{fails: errors.New("the plugin died"), begins: true}, {fails: &drivers.StartError{}}}, []string{"0s start main"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(model.Service, spec("main retrying")), func(w *world) {
				w.script("main", c.acts...)
				w.run()
				w.pass(time.Hour)
				w.expect(c.want...)
			})
		})
	}
}

func TestOnlyAnErrorThatWillNotPassIsMarkedUnrecoverable(t *testing.T) {
	for _, mayPass := range []bool{false, true} {
		simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
			w.script("main", act{fails: &drivers.StartError{Message: "no such image", Retry: mayPass}})
			w.run()
			w.expectEvents("main", EventDriverFailure, EventNotRestarting)
			events := w.report().Task("main").Events
			equal(w.t, "unrecoverable", events[len(events)-2].Unrecoverable, !mayPass)
		})
	}
}

func TestStopInterruptsAPull(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		w.script("main", act{pulls: time.Hour})
		w.run()
		w.expectEvents("main", EventDriver)
		w.order(model.CauseJobStopped)
		w.expect("0s ended: job stopped")
		equal(w.t, "failed", w.report().Task("main").Failed, false)
	})
}

func TestSetupFailures(t *testing.T) {
	for name, change := range map[string]func(*world){
		"a task named alloc": func(w *world) { w.group.Tasks[0].Name = "alloc" },
		"a task named ..":    func(w *world) { w.group.Tasks[0].Name = ".." },
		"an unknown user":    func(w *world) { w.group.Tasks[0].User = "no-such-user" },
		"a missing driver":   func(w *world) { w.config.Drivers = nil },
		"no sandboxer":       func(w *world) { w.config.Sandboxer, w.group.Network.Mode = nil, model.BridgeNetworking },
		"a missing volume":   func(w *world) { w.group.Tasks[0].VolumeMounts = []model.VolumeMount{{Volume: "gone"}} },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(model.Service, spec("main retrying")), func(w *world) {
				change(w)
				w.run()
				w.expect("0s ended: task failed")
				w.expectEvents(w.group.Tasks[0].Name, EventSetupFailure, EventNotRestarting)
			})
		})
	}
}

func TestRestartWithFinishedHooks(t *testing.T) {
	a := newAlloc(model.Service, spec("init prestart"), spec("main"), spec("tell poststart"), spec("clean poststop"))
	simulate(t, a, func(w *world) {
		ctx := context.Background()
		w.script("init", act{lasts: second})
		w.script("tell", act{lasts: second})
		w.script("main", act{stubborn: true})
		w.run()
		w.pass(20 * second)
		equal(w.t, "health", w.report().Health.Verdict, model.Healthy)
		w.forget()

		w.must(w.runner.Restart(ctx, ""))
		w.pass(10 * second)
		w.expect("20s signal main", "25s kill main", "25s start main")

		w.must(w.runner.RestartAll(ctx))
		w.pass(10 * second)
		w.expect("30s signal main", "35s kill main", "35s start init", "36s start main", "36s start tell")

		expectFault(w.t, w.runner.Restart(ctx, "init"), model.Conflict)
		expectFault(w.t, w.runner.Restart(ctx, "other"), model.NotFound)
		w.order(model.CauseJobStopped)
		expectFault(w.t, w.runner.RestartAll(ctx), model.Conflict)
	})
}

func TestLookingInside(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("a"), spec("b poststart sidecar")), func(w *world) {
		ctx := context.Background()
		w.run()
		w.pass(second)
		w.forget()
		w.must(w.runner.Signal(ctx, "", "hup"))
		_, err := w.runner.Exec(ctx, "b", drivers.Command{Argv: []string{"ls"}})
		w.must(err)
		w.expect("1s hangup a", "1s hangup b", "1s exec ls")
		stats, err := w.runner.Stats(ctx)
		w.must(err)
		equal(w.t, "stats", stats, map[string]drivers.Stats{"a": {UserCPU: second}, "b": {UserCPU: second}})

		expectFault(w.t, w.runner.Signal(ctx, "a", "SIGNOPE"), model.Invalid)
		_, err = w.runner.Exec(ctx, "", drivers.Command{})
		expectFault(w.t, err, model.Invalid)
		w.order(model.CauseJobStopped)
		expectFault(w.t, w.runner.Signal(ctx, "a", "SIGHUP"), model.Conflict)
	})
}

func expectFault(t tester, err error, kind model.FaultKind) {
	t.Helper()
	if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Kind != kind {
		t.Errorf("got %v, want a fault of kind %d", err, kind)
	}
}

func TestWhatTheDriverIsGiven(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		main := w.group.Task("main")
		main.Driver, main.Config = model.Docker, []byte(`{"args":["${NOMAD_ALLOC_ADDR_http}","${meta.rack}"]}`)
		main.VolumeMounts = []model.VolumeMount{{Volume: "own", Destination: "/${NOMAD_TASK_NAME}"}, {Volume: "tls", Destination: "/tls"}}
		w.group.Volumes = []model.Volume{{Name: "own", Source: "data", PerAlloc: true}, {Name: "tls", Source: "certs"}}
		w.group.Network.Mode, w.config.Sandboxer = model.BridgeNetworking, nil
		w.run()

		given := w.driver.spec("main")
		equal(w.t, "config", string(given.Config), `{"args":["172.26.64.2:80","r7"]}`)
		equal(w.t, "mounts", given.Mounts, []drivers.Mount{
			{HostPath: "/srv/two", TaskPath: "/main"}, {HostPath: "/srv/certs", TaskPath: "/tls", ReadOnly: true},
		})
		equal(w.t, "namespace", given.Sandbox.NetNS, "/run/netns/test")
		equal(w.t, "a container's path", slices.Contains(given.Env, "NOMAD_TASK_DIR=/local"), true)
		equal(w.t, "address", w.report().Address == netip.MustParseAddr("172.26.64.2"), true)
		w.order(model.CauseJobStopped)
		w.expect("0s start main", "0s signal main", "0s ended: job stopped")
	})
}
