package store

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"caravan/internal/bubble"
	"caravan/model"
)

func jobNamed(id string) model.JobKey { return model.JobKey{Namespace: "default", ID: id} }

// parts returns the records of a job whose allocs run on node n, each with a port and a service.
func parts(id string, count int) []Value {
	job := &model.Job{Key: jobNamed(id), Revision: model.RevisionID(id), Groups: []*model.Group{{Name: "g", Count: count}}}
	values := []Value{&model.Node{ID: "n"}, job, &head{Job: job.Key, Revision: job.Revision}}
	for i := range count {
		alloc := model.AllocID(id + strconv.Itoa(i))
		grant := model.Grant{Resources: model.Resources{MemoryMB: 10}}
		values = append(values, &model.Placement{ID: alloc, Job: job.Key, Revision: job.Revision, Group: "g", Index: i, Node: "n", Asks: grant})
		grant.Ports = []model.PortBinding{{Port: 1000 + i}}
		values = append(values, &model.Report{
			Alloc: alloc, Job: job.Key, Node: "n", Grant: grant, Services: []model.ServiceInstance{{ID: string(alloc), Name: id}},
		})
	}
	return values
}

func fill(s *Store, id string, count int) {
	s.Write(func(tx *Tx) {
		for _, value := range parts(id, count) {
			tx.Put(value)
		}
	})
}

func TestTheViewIsTheSameInAnyOrderAndEndsEmpty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := skewed(t, 0)
		values := parts("web", 3)
		for _, value := range rapid.Permutation(values).Draw(t, "arrival") {
			s.Write(func(tx *Tx) { tx.Put(value) })
		}
		s.Read(func(v *View) {
			usage := v.Node("n").Usage
			got := []int{len(v.Jobs()), len(v.Allocs(jobNamed("web"))), len(v.AllocsOn("n")), usage.MemoryMB, len(usage.Ports), len(v.Catalog().Named("web"))}
			if want := []int{1, 3, 3, 30, 3, 3}; !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		})
		for _, value := range rapid.Permutation(values[1:]).Draw(t, "departure") {
			s.Write(func(tx *Tx) { tx.Delete(value) })
		}
		v := s.view
		if usage := v.Node("n").Usage; len(v.jobs)+len(v.allocs)+len(v.catalog.All())+len(v.nodes["n"].allocs)+usage.MemoryMB+usage.Allocs+len(usage.Ports) != 0 {
			t.Fatalf("something is left: %+v", v)
		}
	})
}

func TestTheCatalogTellsOfEachEntryWhateverTheOrderOfItsRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, values, told := skewed(t, 0), parts("web", 3), 0
		defer s.Watch(func(v *View, change Change) {
			if v.Node(change.Node) != nil { // until then the catalog does not list the entry
				told += len(change.Services)
			}
		}, KindCatalog.Topic())()
		for _, value := range rapid.Permutation(values).Draw(t, "arrival") {
			s.Write(func(tx *Tx) { tx.Put(value) })
		}
		came := told
		for _, value := range rapid.Permutation(values[1:]).Draw(t, "departure") {
			s.Write(func(tx *Tx) { tx.Delete(value) })
		}
		if went := told - came; came != 3 || went != 3 {
			t.Fatalf("of 3 entries, %d were told to come and %d to go", came, went)
		}
	})
}

func TestAnIdempotencyTokenLastsAsLongAsAnyChildWithIt(t *testing.T) {
	s, parent := skewed(t, 0), jobNamed("work")
	child := func(id, token string, revision model.RevisionID) *model.Job {
		return &model.Job{Key: jobNamed(id), Revision: revision, Parent: parent.ID, Dispatch: &model.Dispatch{IdempotencyToken: token}}
	}
	s.Write(func(tx *Tx) {
		tx.PutJob(child("work/plain", "", "first"), true)
		tx.PutJob(child("work/a", "once", "first"), true)
		tx.PutJob(child("work/b", "once", "first"), true)
		tx.PutJob(child("work/b", "once", "second"), true)
		if tx.Dispatched(parent, "") != nil || tx.Dispatched(jobNamed("other"), "once") != nil {
			t.Error("a child was found without its token, or under another parent")
		}
		tx.DeleteJob(jobNamed("work/a"))
		if found := tx.Dispatched(parent, "once"); found == nil || found != tx.Job(jobNamed("work/b")) {
			t.Errorf("with one child left, the token finds %v", found)
		}
		tx.DeleteJob(jobNamed("work/b"))
		if len(tx.dispatched) != 0 {
			t.Errorf("the token outlives its children: %v", tx.dispatched)
		}
	})
}

func TestAPurgedAllocHoldsItsRoomUntilItEnds(t *testing.T) {
	s := skewed(t, 0)
	fill(s, "web", 1)
	s.Write(func(tx *Tx) {
		tx.DeleteJob(jobNamed("web"))
		if used := tx.Node("n").Usage.MemoryMB; used != 10 || tx.Alloc("web0") != nil || tx.Catalog().Named("web") != nil {
			t.Errorf("after the purge %d MB are used, and the alloc is %v", used, tx.Alloc("web0"))
		}
		ended := *tx.Report("web0")
		ended.Ended = time.Now()
		tx.Put(&ended)
		if used := tx.Node("n").Usage.MemoryMB; used != 0 {
			t.Errorf("after the end %d MB are used", used)
		}
	})
}

func TestTheCatalogFollowsLiveness(t *testing.T) {
	s := skewed(t, 0)
	fill(s, "web", 1)
	var told []string
	defer s.Watch(func(_ *View, change Change) { told = append(told, change.Services...) }, KindCatalog.Topic())()
	var counts []int
	for _, liveness := range []model.Liveness{model.Reachable, model.Away, model.Unreachable, model.Reachable} {
		s.SetLiveness("n", liveness, time.Now())
		counts = append(counts, len(Get(s, func(v *View) []model.Endpoint { return v.Catalog().Named("web") })))
	}
	if diff := cmp.Diff([]int{1, 1, 0, 1}, counts) + cmp.Diff([]string{"web", "web"}, told); diff != "" {
		t.Error(diff)
	}
}

func TestTheCatalogTellsOfANodeThatMovesToAnotherDatacenter(t *testing.T) {
	s := skewed(t, 0)
	fill(s, "web", 1)
	var told []string
	defer s.Watch(func(_ *View, change Change) { told = append(told, change.Services...) }, KindCatalog.Topic())()
	node := *Get(s, func(v *View) *model.Node { return v.Node("n").Node })
	node.Datacenter = "elsewhere"
	s.Write(func(tx *Tx) { tx.Put(new(node)) })
	node.Version = "later"
	s.Write(func(tx *Tx) { tx.Put(new(node)) })
	if diff := cmp.Diff([]string{"web"}, told); diff != "" {
		t.Error(diff)
	}
}

func TestTheCatalogTellsOfAVerdictOnlyWhereChecksLeaveDoubt(t *testing.T) {
	for status, want := range map[model.CheckStatus]int{model.CheckFailing: 1, model.CheckPassing: 0} {
		s, told := skewed(t, 0), 0
		fill(s, "web", 1)
		report := *Get(s, func(v *View) *model.Report { return v.Report("web0") })
		report.Services = []model.ServiceInstance{{Name: "web", Checks: []model.CheckResult{{Status: status}}}}
		s.Write(func(tx *Tx) { tx.Put(new(report)) })
		stop := s.Watch(func(*View, Change) { told++ }, KindCatalog.Topic())
		report.Health.Verdict = model.Healthy
		s.Write(func(tx *Tx) { tx.Put(new(report)) })
		stop()
		if told != want {
			t.Errorf("with a check that is %s, the verdict was told %d times", status, told)
		}
	}
}

func TestBlockingQueries(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := skewed(t, 0)
		web := JobTopic(jobNamed("web"))
		if index := Get(s, func(v *View) model.Index { return v.Index(web) }); index < 1 {
			t.Errorf("the index of nothing is %d", index)
		}
		s.Write(func(tx *Tx) { tx.PutJob(&model.Job{Key: jobNamed("web"), Revision: "r"}, true) })
		index := Get(s, func(v *View) model.Index { return v.Index(web) })
		woke := make(chan error, 1)
		go func() { woke <- s.Await(context.Background(), index, web) }()
		fill(s, "other", 1)
		synctest.Wait()
		if len(woke) != 0 {
			t.Fatal("another job woke the query")
		}
		s.Write(func(tx *Tx) { tx.DeleteJob(jobNamed("web")) })
		if err := <-woke; err != nil || len(s.view.watchers) != 0 {
			t.Errorf("the deletion gave %v, and %d topics are still watched", err, len(s.view.watchers))
		}
	})
}

func BenchmarkWriteReport(b *testing.B) {
	s := skewed(b, 0)
	fill(s, "web", 1000)
	for b.Loop() {
		s.Write(func(tx *Tx) { tx.Put(new(*tx.Report("web1"))) })
	}
}
