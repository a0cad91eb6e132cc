package dnsfeed_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"caravan/agent/agenttest"
	"caravan/agent/dnsfeed"
	"caravan/internal/servicedns"
	"caravan/model"
	"caravan/store"
)

func TestMain(m *testing.M) { agenttest.Main(m) }

func TestTheFeedFollowsTheCatalog(t *testing.T) {
	state := agenttest.Start(t, 1)[0].Store()
	node := &model.Node{ID: model.NewID[model.NodeID](), Name: "far", Datacenter: "dc1"}
	job := &model.Job{
		Key: model.JobKey{Namespace: "shop", ID: "job"}, Revision: model.NewID[model.RevisionID](),
		Type: model.Service, Groups: []*model.Group{{Name: "g", Count: 1}},
	}
	id := model.NewID[model.AllocID]()
	placement := &model.Placement{ID: id, Job: job.Key, Revision: job.Revision, Group: "g", Node: node.ID}
	report := func(status model.CheckStatus) *model.Report {
		web := model.ServiceInstance{Name: "web", Address: "192.0.2.1", Port: 80, Checks: []model.CheckResult{{Status: status}}}
		return &model.Report{Alloc: id, Job: job.Key, Node: node.ID, Services: []model.ServiceInstance{web}}
	}
	state.Write(func(tx *store.Tx) {
		tx.Put(node)
		tx.Put(job)
		tx.Put(placement)
		tx.Put(report(model.CheckPassing))
	})

	updates := make(chan servicedns.Update, 10)
	go func() {
		_ = dnsfeed.Of(state)(t.Context(), func(update servicedns.Update) error { updates <- update; return nil })
	}()
	expect := func(whole bool, instances ...servicedns.Instance) {
		t.Helper()
		want := servicedns.Update{Whole: whole, Allocs: map[model.AllocID][]servicedns.Instance{id: instances}}
		if diff := cmp.Diff(want, <-updates); diff != "" {
			t.Fatal(diff)
		}
	}
	web := servicedns.Instance{Service: "web", Namespace: "shop", Datacenter: "dc1", Address: "192.0.2.1", Port: 80, Healthy: true}
	expect(true, web)
	if named, err := dnsfeed.Source(state)(t.Context(), "web"); err != nil || !cmp.Equal(named, []servicedns.Instance{web}) {
		t.Errorf("the source has %+v (%v)", named, err)
	}
	state.Write(func(tx *store.Tx) { tx.Put(report(model.CheckFailing)) })
	web.Healthy = false
	expect(false, web)
	state.Write(func(tx *store.Tx) { tx.Delete(placement) })
	expect(false)
}
