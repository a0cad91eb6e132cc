package gc

import (
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"caravan/model"
)

// history is a job with twelve versions, whose revisions are their numbers.
func history() JobRecords {
	job := JobRecords{Spent: func(a *model.Alloc) bool { return a.ID != "finished slot" }}
	for n := range 12 {
		job.Current = &model.Job{Revision: model.RevisionID(strconv.Itoa(n)), Version: uint64(n)}
		job.Versions = append(job.Versions, job.Current)
	}
	return job
}

func TestWhatIsStillNeededOutlivesAForcedCollection(t *testing.T) {
	job := history()
	job.Versions[0].Tag = &model.VersionTag{}
	job.Versions[1].Stable, job.Versions[2].Stable = true, true
	report := &model.Report{Ended: noon()}
	job.Allocs = []*model.Alloc{
		{Placement: &model.Placement{ID: "finished slot", Revision: "3"}, Report: report},
		{Placement: &model.Placement{ID: "replaced", Revision: "4"}, Report: report},
	}
	job.Deployments = []*model.Deployment{
		{ID: "past", Revision: "4", Stamp: model.Stamp{CreateIndex: 1}},
		{ID: "latest", Revision: "5", Stamp: model.Stamp{CreateIndex: 2}},
	}
	job.Evaluations = []*model.Evaluation{{ID: "done", Done: true, Created: noon().Add(time.Hour)}, {ID: "waiting"}}
	want := Expired{
		Versions: []model.RevisionID{"4", "1"}, Deployments: []model.DeploymentID{"past"},
		Evaluations: []model.EvalID{"done"}, Allocs: []model.AllocID{"replaced"},
	}
	if diff := cmp.Diff(want, DefaultRetention().Forced().Job(job, noon())); diff != "" {
		t.Error(diff)
	}
}

func TestDeadJobGoesAtItsAgeUnlessTagged(t *testing.T) {
	job, retention := history(), DefaultRetention()
	job.DeadSince = noon()
	early := retention.Job(job, noon().Add(time.Hour))
	if early.Job || !early.Next.Equal(noon().Add(retention.DeadJobs)) {
		t.Fatalf("after an hour: %+v", early)
	}
	if !retention.Job(job, early.Next).Job {
		t.Error("it outlived its age")
	}
	job.Versions[3].Tag = &model.VersionTag{}
	if retention.Forced().Job(job, early.Next).Job {
		t.Error("a tagged version went with it")
	}
}

func TestServiceGoesOnlyOnceItIsStopped(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		job := history()
		job.Current.Type, job.Current.Stopped, job.DeadSince = model.Service, stopped, noon()
		if gone := DefaultRetention().Forced().Job(job, noon()).Job; gone != stopped {
			t.Errorf("stopped: %t, but gone: %t", stopped, gone)
		}
	}
}

// stream ends children at a thousand a second and collects ten times a second. It returns those that are left.
func stream(children int) (dead []Finished[string], now time.Time) {
	now = noon()
	for i := range children {
		now = now.Add(time.Millisecond)
		dead = append(dead, Finished[string]{strconv.Itoa(i), now})
		if i%100 == 99 {
			gone, _ := DefaultRetention().Children(dead, now)
			dead = dead[:len(dead)-len(gone)]
		}
	}
	return dead, now
}

func TestChildrenLevelOff(t *testing.T) {
	dead, now := stream(5000)
	if len(dead) != mostRecent || dead[0].ID != "4999" {
		t.Fatalf("%d are left, the first being %v", len(dead), dead[0])
	}
	gone, next := DefaultRetention().Children(dead, now.Add(recentFor))
	if len(gone) > 0 || next.Sub(now) < DefaultConfig().MaxAge-time.Minute {
		t.Errorf("%d went once they were no longer recent, and more do at %v", len(gone), next)
	}
}

func BenchmarkTwentyThousandChildren(b *testing.B) {
	for b.Loop() {
		stream(20_000)
	}
}
