package alloc

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"caravan/alloc/credentials"
	"caravan/drivers"
	"caravan/health/check"
	"caravan/internal/bubble"
	"caravan/model"
)

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// world runs one alloc on a scripted driver, in a synctest bubble. Whatever a test does, it checks the rules
// of the package's doc comment at every step.
type world struct {
	t      tester
	host   *host
	driver *scripted
	config Config
	alloc  *model.Alloc
	group  *model.Group
	runner *Runner
	stop   func() error // ends the agent, and returns what Run did
	began  time.Time

	mu     sync.Mutex
	diary  []string
	listed bool
	probe  func() model.CheckStatus
}

// simulate runs a test in a bubble, with an alloc that it has yet to run.
func simulate(t *testing.T, a *model.Alloc, test func(*world)) {
	t.Helper()
	dir := t.TempDir()
	bubble.Test(t, func(t *testing.T) {
		w := newWorld(t, dir, a)
		defer w.close()
		test(w)
	})
}

func newWorld(t tester, dir string, a *model.Alloc) *world {
	w := &world{t: t, alloc: a, group: a.GroupSpec(), began: time.Now()}
	w.host = &host{onPublish: w.checkReport}
	w.driver = &scripted{
		world: w, acts: map[string][]act{}, processes: map[drivers.TaskID]*process{}, specs: map[string]drivers.TaskSpec{},
	}
	w.config = Config{
		Credentials: &credentials.Provider{SigningKey: signingKey(), Log: slog.New(slog.DiscardHandler)},

		Dir: dir, BootID: "boot", Host: w.host, Log: slog.New(slog.DiscardHandler), Sandboxer: w.driver,
		Drivers: map[model.DriverName]drivers.Driver{model.RawExec: w.driver, model.Docker: w.driver},
		Probe: func(ctx context.Context, spec model.Check, target check.Target) check.Outcome {
			if spec.Type == model.ScriptCheck {
				return check.Probe(ctx, spec, target)
			}
			return check.Outcome{Status: w.probe(), Output: fmt.Sprint(target.Address, " at ", time.Since(w.began))}
		},
	}
	return w
}

func (w *world) close() {
	if w.stop != nil {
		_ = w.stop()
	}
	w.driver.endAll(model.Exit{}, "")
}

func (w *world) script(task string, acts ...act) {
	w.driver.locked(func() { w.driver.acts[task] = acts })
}

// run starts an agent, with the report on its disk if there is one, and lets it do all that it can at once.
func (w *world) run(before ...func(*Runner)) {
	node, a := NewNode(w.config), *w.alloc
	w.host.locked(func() {
		w.host.latest = w.host.stored
		if w.host.latest == nil {
			w.host.latest = FirstReport(&a, grant, node.config.BootID, time.Now())
		}
		a.Report = w.host.latest
	})
	runner := node.NewRunner(&a)
	w.runner = runner
	for _, prepare := range before {
		prepare(runner)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- runner.Run(ctx) }()
	w.stop = sync.OnceValue(func() error { cancel(); return <-done })
	synctest.Wait()
}

// crash ends the agent before it has stored anything that the runner did not wait for.
func (w *world) crash() { _ = w.stop() }

// shutDown ends the agent with all its reports on disk.
func (w *world) shutDown() {
	w.crash()
	w.host.locked(func() { w.host.stored = w.host.latest })
}

// cutPower ends all tasks, with nothing to collect their exits. The agent must be down.
func (w *world) cutPower() {
	w.driver.endAll(model.Exit{Unknown: true}, "")
	w.config.BootID += "+"
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) order(cause model.Cause) {
	w.runner.Stop(model.Stop{Cause: cause})
	synctest.Wait()
}

// update changes a copy of the alloc, in place.
func (w *world) update(change func(*model.Placement, *model.Group)) {
	placement, job, group := *w.alloc.Placement, *w.alloc.Spec, *w.group
	group.Services, job.Groups = slices.Clone(group.Services), []*model.Group{&group}
	change(&placement, &group)
	w.alloc, w.group = &model.Alloc{Placement: &placement, Spec: &job}, &group
	w.runner.Update(w.alloc)
	synctest.Wait()
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	synctest.Wait()
}

func (w *world) report() *model.Report {
	report, _ := w.host.watch()
	return report
}

func (w *world) path(name string) string {
	return filepath.Join(w.config.Dir, string(w.alloc.ID), name)
}

func (w *world) file(name string) string {
	w.t.Helper()
	content, err := os.ReadFile(w.path(name))
	w.must(err)
	return string(content)
}

func (w *world) log(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.diary = append(w.diary, fmt.Sprintf("%v ", time.Since(w.began))+fmt.Sprintf(format, args...))
}

// expect compares what has happened since it was last called.
func (w *world) expect(diary ...string) {
	w.t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	equal(w.t, "what happened", w.diary, diary)
	w.diary = nil
}

func (w *world) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.diary = nil
}

func (w *world) expectEvents(task string, want ...model.EventType) {
	w.t.Helper()
	var got []model.EventType
	for _, event := range w.report().Task(task).Events {
		got = append(got, event.Type)
	}
	equal(w.t, "the latest events of "+task, got[max(0, len(got)-len(want)):], want)
}

func equal[T any](t tester, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *world) noted() (content noteContent) {
	text, _ := NewNode(w.config).Dir(w.alloc.ID).ReadNote()
	_ = json.Unmarshal(text, &content) // an empty note says nothing
	return content
}

func (w *world) checkMayStart(spec drivers.TaskSpec) {
	w.host.locked(func() {
		if w.host.stored == nil || w.host.stored.BootID != w.config.BootID {
			w.t.Errorf("%s starts before the alloc is stored for this boot", spec.ID.Name)
		}
	})
}

func (w *world) checkMayKill(id drivers.TaskID, run int) {
	if w.noted().Cause != "" && w.runner == nil {
		return // no runner will ask why
	}
	if noted := w.noted().Tasks[id.Name]; noted == nil || noted.Run != run || noted.Reason == notKilled {
		w.t.Errorf("run %d of %s is signalled with no reason noted: %+v", run, id.Name, noted)
	}
}

func (w *world) checkMayForget(id drivers.TaskID) {
	if w.noted().Cause != "" && w.runner == nil {
		return
	}
	w.host.locked(func() {
		if !w.host.diskFull && w.host.stored.Cause == "" || w.noted().Cause == "" && w.host.diskFull {
			w.t.Errorf("%s is destroyed before the alloc's cause is on disk", id.Name)
		}
	})
}

func (w *world) checkReport(report *model.Report) {
	before := *w.report()
	if before.Cause != "" && report.Cause != before.Cause {
		w.t.Errorf("the cause changes from %q to %q", before.Cause, report.Cause)
	}
	before.Updated = report.Updated
	if reflect.DeepEqual(&before, report) {
		w.t.Errorf("a report repeats the one before")
	}
	if listed := len(report.Services) > 0; listed != w.listed {
		w.listed = listed
		w.log("%s", map[bool]string{true: "listed", false: "unlisted"}[listed])
	}
	if report.Ended.IsZero() {
		return
	}
	w.log("ended: %s", report.Cause)
	w.driver.locked(func() {
		if len(w.driver.processes) > 0 || w.driver.sandboxed || len(report.Services) > 0 {
			w.t.Errorf("the alloc has ended, but something of it is left")
		}
	})
	if !every(report.Tasks, func(t model.TaskState) bool { return t.Phase == model.TaskDead }) {
		w.t.Errorf("the alloc has ended, but not all its tasks are dead")
	}
}
