package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"caravan/model"
)

func nodes(id model.NodeID) *model.NodeState {
	return map[model.NodeID]*model.NodeState{
		"up":   {Node: &model.Node{ID: id}},
		"down": {Node: &model.Node{ID: id}, Liveness: model.Unreachable},
	}[id]
}

func allocOf(id model.AllocID, namespace string, node model.NodeID, verdict model.Verdict, instances ...model.ServiceInstance) *model.Alloc {
	report := &model.Report{Services: instances}
	report.Health.Verdict = verdict
	return &model.Alloc{Placement: &model.Placement{ID: id, Job: model.JobKey{Namespace: namespace}, Node: node}, Report: report}
}

func instance(id, name string, status model.CheckStatus) model.ServiceInstance {
	return model.ServiceInstance{ID: id, Name: name, Checks: []model.CheckResult{{Status: status}}}
}

func ids(endpoints []model.Endpoint) string {
	var all []string
	for _, e := range endpoints {
		all = append(all, e.ID)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestWhoIsSentWhere(t *testing.T) {
	c := New(nodes)
	set := func(id, namespace string, verdict model.Verdict, status model.CheckStatus) {
		c.Set(model.AllocID(id), allocOf(model.AllocID(id), namespace, "up", verdict, instance(id, "web", status)))
	}
	expect := func(when, want string) {
		t.Helper()
		if got := ids(Routable(c.All())); got != want {
			t.Errorf("%s: %q are routable, want %q", when, got, want)
		}
	}
	set("a", "prod", model.Undecided, model.CheckPending)
	expect("while the only instance starts", "")
	set("a", "prod", model.Healthy, model.CheckPassing)
	set("b", "prod", model.Healthy, model.CheckWarning)
	expect("when both are up", "a b")
	set("a", "prod", model.Healthy, model.CheckFailing)
	expect("when one fails", "b")
	set("b", "prod", model.Healthy, model.CheckFailing)
	set("c", "prod", model.Undecided, model.CheckFailing)
	set("other", "staging", model.Healthy, model.CheckPassing)
	expect("when all of one namespace fail", "a b other")
}

// Whatever happens to the allocs, the index equals a search of them all, and a follower that looks only at the services
// that Set names ends up knowing exactly what is routable.
func TestTheIndexAndAFollowerKeepUp(t *testing.T) {
	names, namespaces := []string{"web", "Web", "db"}, []string{"prod", "staging"}
	rapid.Check(t, func(t *rapid.T) {
		c, allocs := New(nodes), map[model.AllocID]*model.Alloc{}
		var follower Follower
		known := map[string]model.Endpoint{}
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			number := rapid.IntRange(0, 5).Draw(t, "alloc")
			id, namespace := model.AllocID(strconv.Itoa(number)), namespaces[number%2]
			var instances []model.ServiceInstance
			for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom(names), rapid.ID).Draw(t, "services") {
				status := rapid.SampledFrom([]model.CheckStatus{model.CheckPassing, model.CheckFailing}).Draw(t, "status")
				instances = append(instances, instance(fmt.Sprint(id, name), name, status))
			}
			verdict := rapid.SampledFrom([]model.Verdict{model.Undecided, model.Healthy}).Draw(t, "verdict")
			allocs[id] = allocOf(id, namespace, []model.NodeID{"up", "up", "up", "up", "down", "unknown"}[number], verdict, instances...)
			if rapid.IntRange(0, 4).Draw(t, "gone") == 0 {
				delete(allocs, id)
			}
			for _, name := range c.Set(id, allocs[id]) {
				registered, deregistered := follower.Advance(Key{namespace, name}, c.Service(Key{namespace, name}))
				for _, e := range registered {
					known[e.ID] = e
				}
				for _, e := range deregistered {
					delete(known, e.ID)
				}
			}

			all := c.Of(slices.Collect(maps.Values(allocs))...)
			where := func(keep func(model.Endpoint) bool) []model.Endpoint {
				return slices.DeleteFunc(slices.Clone(all), func(e model.Endpoint) bool { return !keep(e) })
			}
			for what, lists := range map[string][2][]model.Endpoint{
				"All":      {c.All(), where(func(e model.Endpoint) bool { return e.Alloc.Node == "up" })},
				"Named":    {c.Named("WEB"), where(func(e model.Endpoint) bool { return e.Name != "db" })},
				"Service":  {c.Service(Key{"prod", "web"}), where(func(e model.Endpoint) bool { return KeyOf(e) == Key{"prod", "web"} })},
				"follower": {slices.Collect(maps.Values(known)), Routable(slices.Clone(all))},
			} {
				if got, want := ids(lists[0]), ids(lists[1]); got != want {
					t.Fatalf("%s has %q, want %q", what, got, want)
				}
			}
		}
		for id := range allocs {
			c.Set(id, nil)
		}
		if len(c.allocs)+len(c.byName) > 0 {
			t.Fatalf("an empty catalog holds %v and %v", c.allocs, c.byName)
		}
	})
}

func TestAReportThatLeavesTheServicesAloneIsNoChange(t *testing.T) {
	c := New(nodes)
	c.Set("a", allocOf("a", "prod", "up", model.Undecided, instance("a", "web", model.CheckPassing)))
	later := allocOf("a", "prod", "up", model.Healthy, instance("a", "web", model.CheckPassing))
	if changed := c.Set("a", later); changed != nil || c.All()[0].Alloc != later {
		t.Errorf("it changed %q, or kept the earlier report", changed)
	}
}

func TestChooseMovesAKeyOnlyToANewInstance(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfNDistinct(rapid.String(), 2, 20, rapid.ID).Draw(t, "instances")
		key := rapid.String().Draw(t, "key")
		before, after := Choose(all[1:], rapid.ID, key, 1), Choose(all, rapid.ID, key, 1)
		if after[0] != before[0] && after[0] != all[0] {
			t.Fatalf("adding %q moved the key from %q to %q", all[0], before, after)
		}
	})
}
