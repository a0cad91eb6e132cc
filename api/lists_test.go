package api

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/model"
)

func jobIDs(c client, query string) string {
	c.tb.Helper()
	var ids []string
	for _, job := range get[[]nomad.JobListStub](c, "/v1/jobs?"+query) {
		ids = append(ids, job.Namespace+":"+job.ID)
	}
	return strings.Join(ids, " ")
}

func TestListsOfJobs(t *testing.T) {
	n := start(t, 1)[0]
	for _, id := range []string{"web", "worker", "db"} {
		n.run(dockerFile(id, "x"))
	}
	put[wire.RegisterResponse](n.client, "/v1/jobs?namespace=shop", registration(t, dockerFile("web", "x")))
	for query, want := range map[string]string{
		"":                        "default:db default:web default:worker",
		"namespace=shop":          "shop:web",
		"namespace=*&prefix=we":   "default:web shop:web",
		"reverse=true&per_page=2": "default:worker default:web",
		"filter=" + url.QueryEscape(`ID matches "^w" and Periodic is nil and Status == "pending"`): "default:web default:worker",
	} {
		equal(t, query, jobIDs(n.client, query), want)
	}
	next := n.send(http.MethodGet, "/v1/jobs?per_page=1", nil).header.Get("X-Nomad-NextToken")
	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/web?purge=true", nil)
	equal(t, "the page that began with a purged job", jobIDs(n.client, "next_token="+next), "default:worker")
}

func TestALaterPageIsForItsOwnRequestAndThePresentState(t *testing.T) {
	n := start(t, 1)[0]
	write := func(path string) { put[nomad.Variable](n.client, "/v1/var/"+path, `{"Items": {"a": "b"}}`) }
	for _, path := range []string{"a", "b", "c", "nomad/jobs/agent"} {
		write(path)
	}
	task := taskClient(n)
	// second reads a first page, and returns the request for the one after it.
	second := func() string {
		return "/v1/vars?per_page=1&next_token=" + n.send(http.MethodGet, "/v1/vars?per_page=1", nil).header.Get("X-Nomad-NextToken")
	}
	paths := func(c client, request string) (paths []string) {
		for request != "" {
			r := c.expect(http.StatusOK, "", http.MethodGet, request, nil)
			for _, v := range decode[[]nomad.VariableMetadata](t, r.text) {
				paths = append(paths, v.Path)
			}
			request = r.header.Get("X-Nomad-NextToken")
			if request != "" {
				request = "/v1/vars?per_page=1&next_token=" + request
			}
		}
		return paths
	}
	equal(t, "the rest", fmt.Sprint(paths(n.client, second())), "[b c nomad/jobs/agent]")
	equal(t, "the rest for a task", fmt.Sprint(paths(task, second())), "[nomad/jobs/agent]")
	equal(t, "the rest in another namespace", fmt.Sprint(paths(n.client, second()+"&namespace=other")), "[]")
	request := second()
	write("bb")
	equal(t, "the rest after a write", fmt.Sprint(paths(n.client, request)), "[b bb c nomad/jobs/agent]")
}

func TestAllocFiltersReachTheWholeAlloc(t *testing.T) {
	n := start(t, 1)[0]
	n.run(shellFile("once", "exit 7", parts{
		job: "type = \"batch\"\nmeta { team = \"red\" }", group: "restart { attempts = 0 }\nreschedule { attempts = 0 }",
	}))
	events := n.awaitAllocs("once", 1, "failed")[0].TaskStates["t"].Events
	equal(t, "an event has the exit code", slices.ContainsFunc(events, func(e *nomad.TaskEvent) bool { return e.ExitCode == 7 }), true)
	for filter, want := range map[string]int{
		`ClientStatus == "failed"`: 1, `TaskStates.t.State == "running"`: 0, `Job.Meta.team == "red"`: 1, `Job.Meta.team == "blue"`: 0,
	} {
		equal(t, filter, len(get[[]wire.AllocStub](n.client, "/v1/allocations?filter="+url.QueryEscape(filter))), want)
	}
	lean := get[[]wire.AllocStub](n.client, "/v1/allocations?task_states=false&resources=true")[0]
	if lean.TaskStates != nil || lean.AllocatedResources.Tasks["t"].Memory.MemoryMB != 32 || lean.Cause != model.CauseTaskFailed {
		t.Errorf("got %+v", lean)
	}
}

func TestBlockingQueries(t *testing.T) {
	nodes := start(t, 2)
	n := nodes[0]
	put[nomad.Variable](n.client, "/v1/var/a", `{"Items": {"a": "b"}}`)
	index := n.expect(http.StatusOK, "", http.MethodGet, "/v1/var/a", nil).header.Get("X-Nomad-Index")
	n.run(dockerFile("unrelated", "x"))
	timedOut := n.expect(http.StatusOK, `"b"`, http.MethodGet, "/v1/var/a?wait=10ms&index="+index, nil)
	equal(t, "the index after another kind of change", timedOut.header.Get("X-Nomad-Index"), index)

	woken := make(chan reply)
	go func() { woken <- n.send(http.MethodGet, "/v1/var/a?index="+index, nil) }()
	nodes[1].expect(http.StatusNoContent, "", http.MethodDelete, "/v1/var/a", nil)
	if r := <-woken; r.status != http.StatusNotFound || r.header.Get("X-Nomad-Index") <= index {
		t.Errorf("a deletion woke the query with %+v", r)
	}
}

func TestParentSummaryFollowsItsChildren(t *testing.T) {
	n := start(t, 1)[0]
	n.run(shellFile("work", "true", parts{job: "type = \"batch\"\nparameterized {}"}))
	child := put[nomad.JobDispatchResponse](n.client, "/v1/job/work/dispatch", nil).DispatchedJobID
	await(n.client, "/v1/job/work/summary", func(s nomad.JobSummary) bool { return s.Children.Dead == 1 })
	for _, id := range []string{child, url.PathEscape(child)} {
		equal(t, id, get[nomad.JobSummary](n.client, "/v1/job/"+id+"/summary").Summary["g"].Complete, 1)
	}
	found := put[nomad.FuzzySearchResponse](n.client, "/v1/search/fuzzy", `{"Text": "DISPATCH", "Context": "jobs"}`)
	equal(t, "the fuzzy match", found.Matches["jobs"][0].ID, child)
}

// nextEvents reads a stream up to its next frame that is not a heartbeat.
func nextEvents(tb testing.TB, stream io.Reader) []nomad.Event {
	tb.Helper()
	for decoder := json.NewDecoder(stream); ; {
		var frame nomad.Events
		must(tb, decoder.Decode(&frame))
		if len(frame.Events) > 0 {
			return frame.Events
		}
	}
}

func TestEventStream(t *testing.T) {
	nodes := start(t, 2)
	n := nodes[0]
	topics := map[nomad.Topic][]string{"Job": {"web"}, "Allocation": {"web"}, "Deployment": {"*"}, "Service": {"web"}}
	stream, err := n.nomad(n.adminSecret()).EventStream().Stream(t.Context(), topics, 0, &nomad.QueryOptions{})
	must(t, err)
	seen := map[string]map[string]bool{}
	until := func(kind string, count int) {
		t.Helper()
		for len(seen[kind]) < count {
			frame := <-stream
			must(t, frame.Err)
			for _, e := range frame.Events {
				if seen[e.Type] == nil {
					seen[e.Type] = map[string]bool{}
				}
				seen[e.Type][e.Key] = true
			}
		}
	}
	nodes[1].run(dockerFile("other", "x"))
	nodes[1].run(webFile("one", ""))
	until("ServiceRegistration", 2)
	until("AllocationUpdated", 2)
	until("DeploymentStatusUpdate", 1)
	equal(t, "jobs registered", len(seen["JobRegistered"]), 1)

	_, _, replay := n.open(http.MethodGet, "/v1/event/stream?topic=Service&index=1", nil)
	equal(t, "services replayed", len(nextEvents(t, replay)), 2)

	nodes[1].expect(http.StatusOK, "", http.MethodDelete, "/v1/job/web?purge=true", nil)
	until("ServiceDeregistration", 2)
	until("JobDeregistered", 1)
}

func TestStatusAndWhy(t *testing.T) {
	n := start(t, 2)[0]
	n.run(webFile("one", ""))
	n.awaitWebDeployed(0)
	n.run(strings.Replace(shellFile("big", "true", parts{}), "memory = 32", "memory = 900000", 1))

	status := await(n.client, wire.StatusPath, func(s wire.Status) bool { return s.WaitingTotal == 1 })
	equal(t, "roster", status.Roster, wire.Roster{Members: 2, Reachable: 2, Majority: true})
	equal(t, "peer", status.Peers[0].Name, "n2")
	equal(t, "allocs here", status.AllocsTotal, 1)
	equal(t, "the first job", status.Jobs[0].ID, "big")
	equal(t, "the second", status.Jobs[1], wire.JobBrief{
		Namespace: "default", ID: "web", Type: model.Service, Status: "running", Wanted: 2, Running: 2, Deployment: model.DeploymentSuccessful,
	})
	equal(t, "reason", status.Waiting[0].Reason, "no room (memory) on 2 nodes")

	why := get[wire.Why](n.client, wire.Path(wire.WhyPath, "big"))
	equal(t, "refusals", len(why.Unplaced[0].Refusals), 2)
	equal(t, "the summary counts it", strings.Contains(why.Summary, "1 waiting"), true)
}

func TestPlanListsItsSteps(t *testing.T) {
	n := start(t, 1)[0]
	n.run(webFile("one", ""))
	n.awaitWebDeployed(0)
	steps := func(file string) []wire.Step {
		return put[wire.PlanResponse](n.client, "/v1/job/web/plan", registration(t, file)).Steps
	}
	canary := steps(webFile("two", "canary = 1"))
	equal(t, "a canary starts first", canary[0], wire.Step{Action: wire.Start, Name: canary[0].Name, Node: "n1", Canary: true})
	equal(t, "the others wait", canary[1].Later && canary[2].Later, true)
	fewer := strings.Replace(webFile("one", ""), "count = 2", "count = 1", 1)
	equal(t, "an alloc stops", slices.ContainsFunc(steps(fewer), func(s wire.Step) bool {
		return s.Action == wire.Stop && s.Cause == model.CauseScaledDown
	}), true)
}

func TestSnapshot(t *testing.T) {
	n := start(t, 1)[0]
	put[nomad.Variable](n.client, "/v1/var/a", `{"Items": {"a": "b"}}`)
	snapshot := n.expect(http.StatusOK, "", http.MethodGet, wire.SnapshotPath, nil).text
	n.expect(http.StatusNoContent, "", http.MethodDelete, "/v1/var/a", nil)
	equal(t, "restored", put[wire.Restored](n.client, wire.SnapshotPath, snapshot).Variables, 1)
	equal(t, "item", get[nomad.Variable](n.client, "/v1/var/a").Items["a"], "b")
}
