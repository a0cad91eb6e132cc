package problem

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"caravan/health"
	"caravan/model"
	"caravan/store"
	"caravan/store/storetest"
)

// world is a real store with the nodes n1 and n2, and a clock that the test moves.
type world struct {
	testing.TB
	store  *store.Store
	now    time.Time
	serial int
}

func newWorld(tb testing.TB) *world {
	w := &world{TB: tb, now: time.Date(2030, 1, 1, 0, 0, 30, 0, time.UTC)}
	w.store = storetest.New(tb, func() time.Time { return w.now })
	for _, name := range []string{"n1", "n2"} {
		w.put(&model.Node{ID: model.NodeID(name), Name: name, Phase: model.Serving})
		w.store.SetLiveness(model.NodeID(name), model.Reachable, time.Time{})
	}
	return w
}

func (w *world) put(value store.Value) { w.store.Write(func(tx *store.Tx) { tx.Put(value) }) }
func (w *world) wait(d time.Duration)  { w.now = w.now.Add(d) }

func (w *world) job(id string, kind model.JobType, edits ...func(*model.Job)) *model.Job {
	w.serial++
	job := &model.Job{
		Key: model.JobKey{Namespace: "default", ID: id}, Revision: model.RevisionID(fmt.Sprint(w.serial)), Type: kind,
		Registered: model.Index(w.serial), SubmitTime: w.now,
		Groups: []*model.Group{{Name: "g", Count: 3, Tasks: []*model.Task{{Name: "t", Resources: model.TaskResources{MemoryMB: 64}}}}},
	}
	for _, edit := range edits {
		edit(job)
	}
	w.store.Write(func(tx *store.Tx) { tx.PutJob(job, true) })
	w.put(&model.Ledger{Job: job.Key, Reconciled: job.Revision})
	return job
}

type allocEdit = func(*model.Placement, *model.Report)

// alloc stores one that runs on n1.
func (w *world) alloc(job *model.Job, edits ...allocEdit) model.AllocID {
	w.serial++
	p := &model.Placement{
		ID: model.AllocID(fmt.Sprintf("a%05d", w.serial)), Job: job.Key, Revision: job.Revision, Group: "g", Node: "n1", Created: w.now, Generation: w.serial,
	}
	r := &model.Report{Alloc: p.ID, Job: job.Key, Node: p.Node, Tasks: []model.TaskState{{Name: "t", Phase: model.TaskRunning, Started: w.now}}}
	for _, edit := range edits {
		edit(p, r)
	}
	w.put(p)
	w.put(r)
	return p.ID
}

func (w *world) failing(count int, longestRun time.Duration) allocEdit {
	return func(_ *model.Placement, r *model.Report) {
		r.Tasks[0].Failures = &model.Failures{Count: count, First: w.now, Last: w.now, LongestRun: longestRun, Reason: "Exit Code: 7"}
	}
}

func (w *world) ended(cause model.Cause) allocEdit {
	return func(_ *model.Placement, r *model.Report) {
		r.Cause, r.Ended, r.Tasks[0].Phase, r.Tasks[0].Failed = cause, w.now, model.TaskDead, cause.Failure()
	}
}

func index(i int) allocEdit { return func(p *model.Placement, _ *model.Report) { p.Index = i } }

func rescheduledFor(previous model.AllocID) allocEdit {
	return func(p *model.Placement, _ *model.Report) { p.Previous, p.Motive = previous, model.MotiveReschedule }
}

func (w *world) find() Findings {
	return store.Get(w.store, func(v *store.View) Findings { return Find(v, true, w.now) })
}

// expect checks the open problems, in order, against patterns for "code subject: cause". Each job must also have the
// same ones by itself as in the whole.
func (w *world) expect(patterns ...string) []model.Problem {
	w.Helper()
	findings := w.find()
	var got []string
	for _, p := range findings.Open() {
		got = append(got, fmt.Sprintf("%s %s: %s", p.Code, p.Subject.Name, p.Cause))
	}
	if !slices.EqualFunc(patterns, got, func(pattern, line string) bool { return regexp.MustCompile("^" + pattern).MatchString(line) }) {
		w.Fatalf("got %q, want %q", got, patterns)
	}
	w.store.Read(func(v *store.View) {
		for _, job := range v.Jobs() {
			want := slices.DeleteFunc(slices.Clone(findings.Problems), func(p model.Problem) bool { return p.Subject.JobKey() != job.Key })
			if diff := cmp.Diff(want, OfJob(v, job, w.now)); diff != "" && job.Parent == "" {
				w.Errorf("job %s by itself: %s", job.Key, diff)
			}
		}
	})
	return findings.Open()
}

func (w *world) acknowledge(p model.Problem) {
	w.put(&model.Acknowledgement{Problem: p.ID, Occurrence: p.Occurrence})
}

func TestACrashLoopIsOneProblemUntilTheTasksOutlastIt(t *testing.T) {
	w := newWorld(t)
	web := w.job("web", model.Service)
	w.alloc(web, w.failing(2, 0))
	w.expect()
	w.alloc(web, index(1), w.failing(3, time.Minute))
	w.alloc(web, index(2), w.failing(5, 0))
	w.expect(`crash-loop job web: task t of web.g\[1\] on node n1 .* 3 times so far: Exit Code: 7 \(and 1 more like it\)`)
	w.now = w.find().Next
	w.expect(`crash-loop job web: .*Exit Code: 7$`)
	if next := w.find().Next; next.Sub(w.now) != 90*time.Second {
		t.Errorf("a task that failed every minute is mended at %v", next)
	}
	w.now = w.find().Next
	w.expect()
}

func TestACrashLoopKeepsItsIDThroughAReschedule(t *testing.T) {
	w := newWorld(t)
	web := w.job("web", model.Service)
	first := w.alloc(web, w.failing(1, 0), w.ended(model.CauseTaskFailed))
	w.expect("below-count job web: .*Exit Code: 7")
	second := w.alloc(web, rescheduledFor(first), w.failing(2, 0), w.ended(model.CauseTaskFailed))
	before := w.expect("crash-loop job web: .* 3 times")
	w.alloc(web, rescheduledFor(second))
	if after := w.expect("crash-loop"); after[0].ID != before[0].ID || after[0].Alloc != second {
		t.Errorf("%+v became %+v", before, after)
	}
	w.wait(leastRecovery)
	w.expect()
}

func TestOnlyASeriesOfInterruptionsIsAProblem(t *testing.T) {
	w := newWorld(t)
	web := w.job("web", model.Service)
	w.alloc(web, w.ended(model.CauseInterrupted))
	w.expect()
	w.alloc(web, w.ended(model.CauseInterrupted), func(p *model.Placement, _ *model.Report) { p.Interruptions = 2 })
	w.expect("below-count job web: .* was interrupted, as were the 2 before it")
}

func TestOneKillForMemoryNamesTheLimitAndThePeak(t *testing.T) {
	w := newWorld(t)
	w.alloc(w.job("db", model.Service), w.failing(1, 0), func(_ *model.Placement, r *model.Report) {
		r.Tasks[0].Failures.OutOfMemory, r.Tasks[0].Failures.PeakMemory = true, 63<<20
	})
	w.expect("out-of-memory job db: .*a limit of 64 MiB and a peak of 63 MiB")
	w.wait(model.SteadyRun)
	w.expect()
}

func TestWhatMayPassIsGivenItsTime(t *testing.T) {
	w := newWorld(t)
	w.alloc(w.job("a", model.Service), func(_ *model.Placement, r *model.Report) {
		r.Services = []model.ServiceInstance{{Name: "a", Checks: []model.CheckResult{{Name: "up", Status: model.CheckFailing, Output: "503", Since: w.now}}}}
	})
	w.alloc(w.job("b", model.Service), func(_ *model.Placement, r *model.Report) {
		r.Tasks[0] = model.TaskState{Name: "t", Phase: model.TaskPending, Waits: []model.Wait{{Kind: model.WaitForValue, For: "variable x", Since: w.now}}}
	})
	w.expect()
	w.wait(checkPatience - time.Second)
	w.expect("value-awaited job b: .* waits for variable x")
	w.wait(time.Hour)
	w.expect(`check-failing job a: check "up" .*503`, "value-awaited job b")
}

func TestTheEndsOfBatchWork(t *testing.T) {
	for cause, want := range map[model.Cause][]string{
		model.CauseTaskFailed:    {"batch-failed job b: .*Exit Code: 7"},
		model.CauseTimedOut:      {"batch-timed-out job b"},
		model.CauseDrainDeadline: {"batch-cut-short job b: .* was cut short"},
		model.CauseFinished:      nil,
		model.CauseInterrupted:   nil,
		model.CauseJobStopped:    nil,
	} {
		w := newWorld(t)
		w.alloc(w.job("b", model.Batch), w.failing(1, 0), w.ended(cause))
		w.expect(want...)
	}
	w := newWorld(t)
	retried := w.job("b", model.Batch, func(j *model.Job) { j.Groups[0].Reschedule.Unlimited = true })
	failed := w.alloc(retried, w.failing(1, 0), w.ended(model.CauseTaskFailed))
	w.expect()
	w.alloc(retried, rescheduledFor(failed), w.ended(model.CauseFinished))
	w.expect()
}

func (w *world) launch(edits ...allocEdit) model.JobKey {
	child := w.job(fmt.Sprint("backup/periodic-", w.serial), model.Batch, func(j *model.Job) { j.Parent, j.Groups[0].Count = "backup", 1 })
	w.alloc(child, edits...)
	return child.Key
}

func schedule(cron string) func(*model.Job) {
	return func(j *model.Job) { j.Periodic = &model.Periodic{Enabled: true, Crons: []string{cron}} }
}

func TestAScheduleIsJudgedByItsLatestResult(t *testing.T) {
	w := newWorld(t)
	w.job("backup", model.Batch, schedule("0 0 29 2 *"))
	launches := []model.JobKey{w.launch(w.ended(model.CauseFinished)), w.launch(w.ended(model.CauseFinished)), w.launch(w.ended(model.CauseTaskFailed))}
	w.acknowledge(w.expect("batch-failed job backup")[0])
	w.expect()
	launches = append(launches, w.launch(w.ended(model.CauseTaskFailed)), w.launch())
	w.expect("batch-failed job backup")
	w.store.Read(func(v *store.View) {
		if diff := cmp.Diff([]string{launches[3].ID, launches[1].ID}, LaunchesToKeep(v, v.Job(launches[0].Family()), w.now)); diff != "" {
			t.Error(diff)
		}
	})
	w.wait(time.Hour)
	w.launch(w.ended(model.CauseFinished))
	w.expect()
	w.store.Read(func(v *store.View) {
		if last := LastSuccess(v, v.Job(launches[0].Family()), w.now); !last.Equal(w.now) {
			t.Errorf("the last success was at %v", last)
		}
	})
}

func TestMissedTicks(t *testing.T) {
	w := newWorld(t)
	job := w.job("backup", model.Batch, schedule("0 * * * *"))
	w.expect()
	w.now = w.find().Next
	w.expect("tick-missed job backup: the tick of 2030-01-01 01:00:00 UTC has not fired")
	w.wait(2 * time.Hour)
	hour := w.now.Truncate(time.Hour)
	w.put(&model.Tick{Job: job.Key, At: hour, Skipped: hour.Add(-2 * time.Hour)})
	w.expect("tick-missed job backup: no tick fired from 2030-01-01 01:00:00 UTC until that of 2030-01-01 03:00:00")
	w.wait(time.Hour)
	w.put(&model.Tick{Job: job.Key, At: hour.Add(time.Hour)})
	w.expect()
}

func TestAFailedRolloutStandsForItsAllocsAndARevertIsTold(t *testing.T) {
	w := newWorld(t)
	version := func(n uint64, digest byte) *model.Job {
		return w.job("web", model.Service, func(j *model.Job) { j.Version, j.Run, j.Digest[0] = n, n, digest })
	}
	good, bad := version(0, 1), version(1, 2)
	w.alloc(bad, w.failing(3, 0), w.ended(model.CauseTaskFailed), func(p *model.Placement, _ *model.Report) { p.Deployment = "d" })
	failed := model.Deployment{ID: "d", Job: bad.Key, Version: 1, Digest: bad.Digest, Status: model.DeploymentFailed}
	w.put(new(failed))
	w.acknowledge(w.expect("rollout-failed job web: .*version 1 .*Exit Code: 7")[0])
	w.expect("crash-loop job web")

	failed.RevertTo = good.Revision
	w.put(new(failed))
	w.alloc(version(2, 1))
	w.expect("rollout-reverted job web: .*Exit Code: 7")
	version(3, 3)
	w.expect()
}

func TestNodes(t *testing.T) {
	w := newWorld(t)
	w.alloc(w.job("web", model.Service), w.failing(3, 0))
	w.put(&model.NodeHealth{Node: "n1", Conditions: []model.Condition{
		{Code: health.DiskFull, Severity: model.Critical, Cause: "full"}, {Code: health.ClockSkew, Cause: "n2, n3"}, {Code: health.PeersUnreachable},
	}})
	w.put(&model.NodeHealth{Node: "n2", Conditions: []model.Condition{{Code: health.ClockSkew, Cause: "n1"}}})
	w.expect("disk-full node n1", "crash-loop job web", "clock-skew node n1")

	w.put(&model.NodeHealth{Node: "n2"})
	w.store.SetLiveness("n1", model.Unreachable, w.now)
	w.expect("node-unreachable node n1")
	w.put(&model.NodeControl{Node: "n1", Forgotten: true})
	w.put(&model.NodeControl{Node: "n2", Ineligible: true})
	w.expect("no-eligible-node cluster")

	w.put(&model.NodeControl{Node: "n2"})
	w.store.SetLiveness("n2", model.Away, w.now)
	w.expect()
	w.wait(nodeGone)
	w.expect("node-unreachable node n2")
}

func TestWorkThatWaitsAndOutputThatWasDropped(t *testing.T) {
	w := newWorld(t)
	job := w.job("db", model.Service)
	w.put(&model.Ledger{Job: job.Key, Waiting: []model.Shortfall{
		{Group: "a", Count: 2, Exhausted: map[string]int{"memory": 2}}, {Group: "b", Count: 1, Held: "its data is on n3", ForData: true}, {Group: "c"},
	}})
	w.alloc(job, func(_ *model.Placement, r *model.Report) { r.Tasks[0].DroppedOutput = 99 })
	w.expect("data-awaited job db: its data", `unplaced job db: 2 allocs of group a .* no room \(memory\) on 2 nodes`, "output-dropped job db: 99 bytes")
}

func TestTheManualListsEveryProblemWithItsRemedy(t *testing.T) {
	manual, err := os.ReadFile("../docs/health.md")
	if err != nil {
		t.Fatal(err)
	}
	section, _, _ := strings.Cut(string(manual), "\n## Pressure")
	var listed, declared []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\| .+? \\| (.+?) \\| (.+?) \\| (.+) \\|$").FindAllStringSubmatch(section, -1) {
		listed = append(listed, strings.Join(row[1:], " | "))
	}
	for _, d := range declarations {
		wait := strings.Replace(d.wait.String(), "m0s", "m", 1)
		declared = append(declared, fmt.Sprintf("%s | %s | %s | %s", d.code, model.Problem{Critical: d.critical}.Severity(), wait, d.remedy))
	}
	if diff := cmp.Diff(declared, listed); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkFindAmong10000Allocs(b *testing.B) {
	w := newWorld(b)
	for i := range 1000 {
		job := w.job(fmt.Sprint("job", i), model.Service)
		for slot := range 10 {
			w.alloc(job, index(slot), w.failing(slot*(i%10/9), 0)) // every tenth job crashes
		}
	}
	for b.Loop() {
		w.find()
	}
}
