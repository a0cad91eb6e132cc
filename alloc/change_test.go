package alloc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"caravan/model"
)

func wordTemplate(destination string, mode model.ChangeMode) model.Template {
	return model.Template{
		Data:        `{{ with nomadVar "nomad/jobs/job" }}WORD={{ .word }}{{ end }}`,
		Destination: destination, Perms: 0o644, ChangeMode: mode, Env: true,
	}
}

// simulateTemplate runs a test on a service with one template, whose variable is set.
func simulateTemplate(t *testing.T, mode model.ChangeMode, test func(*world, *model.Template)) {
	t.Helper()
	simulate(t, newAlloc(model.Service, spec("main")), func(w *world) {
		main := w.group.Task("main")
		main.Templates = []model.Template{wordTemplate("${NOMAD_TASK_DIR}/word", mode)}
		w.host.setWord("one")
		test(w, &main.Templates[0])
	})
}

func (w *world) expectWord(word string) {
	w.t.Helper()
	if env := w.driver.spec("main").Env; !slices.Contains(env, "WORD="+word) {
		w.t.Errorf("the task has no WORD=%s in %q", word, env)
	}
}

func TestTemplateSaysWhatItWaitsFor(t *testing.T) {
	simulateTemplate(t, model.ChangeRestart, func(w *world, _ *model.Template) {
		w.host.variables = nil
		w.run()
		w.pass(time.Hour)
		if event := w.report().Task("main").Events[2]; !strings.Contains(event.Message, "nomad/jobs/job") {
			t.Errorf("the event %+v does not name the variable", event)
		}
		w.host.setWord("late")
		w.expect("1h0m0s start main")
		w.expectWord("late")
	})
}

func TestChangeModes(t *testing.T) {
	for mode, want := range map[model.ChangeMode][]string{
		model.ChangeNoop:    nil,
		model.ChangeRestart: {"0s signal main", "0s start main"},
		model.ChangeSignal:  {"0s hangup main"},
		model.ChangeScript:  {"0s exec reload main"},
	} {
		t.Run(string(mode), func(t *testing.T) {
			simulateTemplate(t, mode, func(w *world, template *model.Template) {
				template.ChangeSignal = "SIGHUP"
				template.ChangeScript = &model.Script{Command: "reload", Args: []string{"${NOMAD_TASK_NAME}"}, Timeout: second}
				w.group.Services = []model.ServiceSpec{{Name: "peers"}}
				w.run()
				w.forget()
				w.host.setWord("two")
				w.pass(time.Minute)
				w.expect(want...)
				equal(w.t, "the file", w.file("main/local/word"), "WORD=two")
			})
		})
	}
}

func TestChangesWithinTheSplayRestartOnce(t *testing.T) {
	simulateTemplate(t, model.ChangeRestart, func(w *world, template *model.Template) {
		template.Splay = 1000 * time.Hour
		w.run()
		for _, word := range []string{"two", "three"} {
			w.host.setWord(word)
			w.pass(time.Nanosecond)
		}
		equal(w.t, "runs before the splay", w.report().Task("main").Run, 1)
		w.pass(template.Splay)
		equal(w.t, "runs after it", w.report().Task("main").Run, 2)
		w.expectWord("three")
	})
}

func TestTemplateAcrossAnAgentRestart(t *testing.T) {
	simulateTemplate(t, model.ChangeRestart, func(w *world, template *model.Template) {
		w.run()
		w.shutDown()
		w.run()
		w.expect("0s start main")

		w.shutDown()
		w.host.setWord("two")
		w.run()
		w.expect("0s signal main", "0s start main")
		w.expectWord("two")

		// The file is written, but the agent dies while the restart waits out its splay.
		w.shutDown()
		template.Splay = 1000 * time.Hour
		w.run()
		w.host.setWord("three")
		w.expect()
		w.crash()
		w.run()
		w.crash()
		template.Splay = 0
		w.run()
		w.crash()
		w.run()
		w.expect("0s signal main", "0s start main")
		w.expectWord("three")
	})
}

func TestSignalsAndScriptsOutliveACrash(t *testing.T) {
	for mode, want := range map[model.ChangeMode]string{model.ChangeSignal: "0s hangup main", model.ChangeScript: "0s exec reload"} {
		simulateTemplate(t, mode, func(w *world, template *model.Template) {
			template.ChangeSignal, template.ChangeScript = "SIGHUP", &model.Script{Command: "reload", Timeout: second}
			template.Splay = 1000 * time.Hour
			w.run()
			w.host.setWord("two")
			w.expect("0s start main")
			w.crash()
			template.Splay = 0
			w.run()
			w.crash()
			w.run()
			w.expect(want)
		})
	}
}

func TestChangeDoesNotKeepAStoppingAllocAlive(t *testing.T) {
	simulateTemplate(t, model.ChangeRestart, func(w *world, _ *model.Template) {
		w.script("main", act{stubborn: true})
		w.run()
		w.host.setWord("two")
		w.pass(second)
		w.order(model.CauseJobStopped)
		w.host.setWord("three")
		w.pass(time.Minute)
		w.expect("0s start main", "0s signal main", "5s kill main", "5s ended: job stopped")
	})
}

func TestFailingScript(t *testing.T) {
	for failOnError, want := range map[bool]model.Cause{false: "", true: model.CauseTaskFailed} {
		simulateTemplate(t, model.ChangeScript, func(w *world, template *model.Template) {
			template.ChangeScript = &model.Script{Command: "reload", Timeout: second, FailOnError: failOnError, RunOnFirstRender: true}
			w.driver.execExit = failure
			w.run()
			equal(w.t, "event", w.report().Task("main").Events[3].Type, EventHookFailed)
			equal(w.t, "cause", w.report().Cause, want)
		})
	}
}

func TestRenderTemplatesOnRestart(t *testing.T) {
	for again, want := range map[bool]string{false: "edited", true: "WORD=one"} {
		simulateTemplate(t, model.ChangeNoop, func(w *world, _ *model.Template) {
			w.group.Task("main").Restart = model.Restart{Attempts: 1, Interval: time.Hour, RenderTemplates: again}
			w.script("main", act{lasts: second, exit: failure}, act{})
			w.run()
			w.must(os.WriteFile(w.path("main/local/word"), []byte("edited"), 0o644))
			w.pass(time.Minute)
			equal(w.t, "the file", w.file("main/local/word"), want)
		})
	}
}

func TestPoststopTemplateDoesNotWaitForEver(t *testing.T) {
	simulate(t, newAlloc(model.Service, spec("main"), spec("clean poststop")), func(w *world) {
		w.group.Task("clean").Templates = []model.Template{wordTemplate("local/word", model.ChangeNoop)}
		w.run()
		w.order(model.CauseJobStopped)
		w.pass(time.Hour)
		w.expect("0s start main", "0s signal main", "1m0s ended: job stopped")
	})
}

func TestDestinationsStayInTheAlloc(t *testing.T) {
	const escape = "${meta.escape}/out"
	for name, change := range map[string]func(*model.Task){
		"template": func(task *model.Task) { task.Templates = []model.Template{{Data: "x", Destination: escape}} },
		"artifact": func(task *model.Task) {
			task.Artifacts = []model.Artifact{{Source: "http://127.0.0.1:1/x", Destination: escape}}
		},
		"payload": func(task *model.Task) { task.PayloadFile = "../../../out" },
		"token":   func(task *model.Task) { task.Identity = model.Identity{File: true, Filepath: "../../out"} },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, newAlloc(model.Batch, spec("main")), func(w *world) {
				w.alloc.Spec.Dispatch = &model.Dispatch{Payload: []byte("x")}
				change(w.group.Task("main"))
				w.run()
				w.expect("0s ended: task failed")
				events := w.report().Task("main").Events
				if why := events[len(events)-2].Message; !strings.Contains(why, "outside") {
					t.Errorf("refused with %q", why)
				}
				made, _ := filepath.Glob(w.config.Dir + "/*")
				equal(w.t, "the allocs' folder", made, []string{w.path("")})
			})
		})
	}
}

func TestPlantedLinkIsNotFollowed(t *testing.T) {
	outside := t.TempDir()
	simulate(t, newAlloc(model.Batch, spec("plant prestart"), spec("main")), func(w *world) {
		w.group.Task("main").Templates = []model.Template{{Data: "x", Destination: "local/conf/out"}}
		w.script("plant", act{lasts: second})
		w.run()
		w.must(os.Symlink(outside, w.path("main/local/conf")))
		w.pass(time.Minute)
		w.expect("0s start plant", "1s ended: task failed")
		made, _ := os.ReadDir(outside)
		equal(w.t, "files outside", len(made), 0)
	})
}
