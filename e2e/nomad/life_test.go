package nomad_test

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

// story takes jobs through their lives on one product, in a namespace of their own, and notes what a client sees.
type story struct {
	t                *testing.T
	p                *product
	title, namespace string
	// seen has the result of each case, by its name.
	seen map[string]string

	mu     sync.Mutex
	events []api.Event
	told   int // how many of the events earlier chapters have dealt with
}

// tell plays a story on both products, and compares all that it notes.
func tell(t *testing.T, play func(*story)) {
	t.Helper()
	title, namespace := t.Name(), "life-"+rand.Text()
	onNomad, onCaravan := observe(t, func(t *testing.T, p *product) map[string]string {
		s := &story{t: t, p: p, title: title, namespace: namespace, seen: map[string]string{}}
		_, err := p.api.Namespaces().Register(&api.Namespace{Name: namespace}, nil)
		harness.Must(t, err)
		s.subscribe()
		play(s)
		return s.seen
	})
	cases := maps.Clone(onNomad)
	maps.Copy(cases, onCaravan)
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		compare(t, name, onNomad[name], onCaravan[name])
	}
}

func (s *story) query() *api.QueryOptions { return &api.QueryOptions{Namespace: s.namespace} }

func (s *story) subscribe() {
	all := map[api.Topic][]string{}
	for _, topic := range []api.Topic{api.TopicJob, api.TopicAllocation, api.TopicDeployment, api.TopicEvaluation, api.TopicService} {
		all[topic] = []string{"*"}
	}
	frames, err := s.p.api.EventStream().Stream(s.t.Context(), all, 0, s.query())
	harness.Must(s.t, err)
	go func() {
		for frame := range frames {
			s.mu.Lock()
			s.events = append(s.events, frame.Events...)
			s.mu.Unlock()
		}
	}()
}

// ask sends each request, written as METHOD PATH [BODY], and notes its status. Capitals stand for IDs, which differ.
func (s *story) ask(when string, ids map[string]string, requests ...string) {
	s.t.Helper()
	for _, request := range requests {
		parts := append(strings.SplitN(request, " ", 3), "")
		method, path, body := parts[0], parts[1], parts[2]
		name := fmt.Sprintf("status: %s %s, %s", method, path, when)
		fill := strings.NewReplacer("ALLOC", ids["ALLOC"], "EVAL", ids["EVAL"], "DEPLOYMENT", ids["DEPLOYMENT"], "NAMESPACE", s.namespace)
		path, query, _ := strings.Cut(path, "?")
		status, answer := s.p.request(s.t, method, fill.Replace(path+"?namespace=NAMESPACE&"+query), fill.Replace(body))
		s.t.Logf("%s: %d %.200s", name, status, answer)
		s.seen[name] = fmt.Sprint(status)
	}
}

// chapter waits until the event stream has shown the state that is given, and notes whether it told of a deploy or a stop.
// The states on the way differ from run to run on both products, so only this one can be compared.
func (s *story) chapter(name, state string) {
	s.t.Helper()
	err := harness.Poll(harness.Patience, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if shown := stateShownBy(s.events); shown != state {
			return fmt.Errorf("after %q, the events show\n  %s\nand not\n  %s", name, shown, state)
		}
		var deeds []string
		for _, e := range s.events[s.told:] {
			if e.Topic == api.TopicJob && strings.HasPrefix(e.Type, "Job") {
				deeds = append(deeds, e.Type)
			}
		}
		s.seen["events: "+s.title+", "+name], s.told = strings.Join(slices.Compact(deeds), " "), len(s.events)
		return nil
	})
	harness.Must(s.t, err)
}

// stateShownBy returns what a subscriber believes after some events: the last word on each object, in order.
func stateShownBy(events []api.Event) string {
	last := map[string]string{}
	for _, e := range events {
		object, _ := e.Payload[string(e.Topic)].(map[string]any)
		state := ""
		switch {
		case e.Topic == api.TopicJob && e.Payload["Deleted"] == true:
			state = "purged job"
		case e.Topic == api.TopicJob && object["Stop"] == true:
			state = fmt.Sprint(object["Status"], " stopped job")
		case e.Topic == api.TopicJob:
			state = fmt.Sprint(object["Status"], " job")
		case e.Topic == api.TopicAllocation:
			state = fmt.Sprint(object["ClientStatus"], " alloc")
		case e.Topic == api.TopicDeployment:
			state = fmt.Sprint(object["Status"], " deployment")
		case e.Topic == api.TopicEvaluation && object["TriggeredBy"] == "queued-allocs":
			state = fmt.Sprint(object["Status"], " evaluation")
		case e.Type == "ServiceRegistration":
			state = "service"
		}
		last[string(e.Topic)+e.Key] = state
	}
	return strings.Join(slices.DeleteFunc(slices.Sorted(maps.Values(last)), func(state string) bool { return state == "" }), ", ")
}

// noteTypes notes the types that the events of some topics have had.
func (s *story) noteTypes(topics ...api.Topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, topic := range topics {
		types := map[string]bool{}
		for _, e := range s.events {
			if e.Topic == topic {
				types[e.Type] = true
			}
		}
		s.seen["event types: "+string(topic)] = fmt.Sprint(slices.Sorted(maps.Keys(types)))
	}
}

// register returns the body that submits a job with a group g, whose lines are given.
func (s *story) register(id, jobLines, groupLines string) string {
	s.t.Helper()
	job, err := s.p.api.Jobs().ParseHCL(fmt.Sprintf("job %q {\n%s\ngroup \"g\" {\n%s\n}\n}", id, jobLines, groupLines), false)
	harness.Must(s.t, err)
	body, err := json.Marshal(api.JobRegisterRequest{Job: job})
	harness.Must(s.t, err)
	return string(body)
}

func (s *story) run(id, jobLines, groupLines string) {
	s.t.Helper()
	status, answer := s.p.request(s.t, http.MethodPut, "/v1/jobs?namespace="+s.namespace, s.register(id, jobLines, groupLines))
	if status != http.StatusOK {
		s.t.Fatalf("job %s was refused: %d %s", id, status, answer)
	}
}

// shellTask returns the block of a task that runs a script.
func shellTask(name, script, lines string) string {
	return fmt.Sprintf(`task %q {
  driver = "raw_exec"
  config {
    command = "/bin/sh"
    args    = ["-c", %q]
  }
  logs {
    max_files     = 1
    max_file_size = 1
  }
  %s
}
`, name, script, lines)
}

// latest returns the IDs of the newest alloc of a job, and of its evaluation and deployment.
func (s *story) latest(job string) map[string]string {
	s.t.Helper()
	stubs, _, err := s.p.api.Jobs().Allocations(job, false, s.query())
	harness.Must(s.t, err)
	newest := slices.MaxFunc(stubs, func(a, b *api.AllocationListStub) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	a, _, err := s.p.api.Allocations().Info(newest.ID, s.query())
	harness.Must(s.t, err)
	return map[string]string{"ALLOC": a.ID, "EVAL": a.EvalID, "DEPLOYMENT": a.DeploymentID}
}

func jobReads() []string {
	return []string{
		"GET /v1/job/web", "GET /v1/job/web/summary", "GET /v1/job/web/allocations", "GET /v1/job/web/evaluations",
		"GET /v1/job/web/deployments", "GET /v1/job/web/deployment", "GET /v1/job/web/versions", "GET /v1/job/web/scale",
		"GET /v1/job/web/services", "GET /v1/job/web/actions", "GET /v1/job/web/submission?version=0", "GET /v1/service/web",
	}
}

func partReads() []string {
	return []string{
		"GET /v1/allocation/ALLOC", "GET /v1/allocation/ALLOC/services", "GET /v1/client/allocation/ALLOC/checks",
		"GET /v1/client/allocation/ALLOC/stats", "GET /v1/client/fs/ls/ALLOC", "GET /v1/client/fs/logs/ALLOC?task=t&type=stdout",
		"GET /v1/evaluation/EVAL", "GET /v1/evaluation/EVAL/allocations",
		"GET /v1/deployment/DEPLOYMENT", "GET /v1/deployment/allocations/DEPLOYMENT",
	}
}

func TestTheLifeOfAService(t *testing.T) {
	t.Parallel()
	tell(t, func(s *story) {
		version := func(word string) string {
			return s.register("web", "", `
update {
  canary           = 1
  min_healthy_time = "10ms"
}
`+shellTask("t", "echo "+word+"; exec sleep 1000", "service {\nname = \"web\"\nprovider = \"nomad\"\n}"))
		}
		const unknown = "00000000-0000-4000-8000-000000000000"
		none := map[string]string{"ALLOC": unknown, "EVAL": unknown, "DEPLOYMENT": unknown}
		promote := `PUT /v1/deployment/promote/DEPLOYMENT {"DeploymentID": "DEPLOYMENT", "All": true}`
		scale := func(group string) string {
			return `PUT /v1/job/web/scale {"Count": 1, "Target": {"Group": "` + group + `"}}`
		}

		s.ask("before", none, slices.Concat(jobReads(), partReads())...)
		s.ask("before", none, "DELETE /v1/job/web", "DELETE /v1/job/web?purge=true", scale("g"), promote, "PUT /v1/allocation/ALLOC/stop",
			`PUT /v1/job/web/evaluate {}`, `PUT /v1/job/web/revert {"JobID": "web"}`, "PUT /v1/job/web/periodic/force",
			"PUT /v1/validate/job "+version("one"), "PUT /v1/job/web/plan "+version("one"), "PUT /v1/job/other "+version("one"),
			"PUT /v1/jobs "+version("one"))
		s.chapter("the first version", "running alloc, running job, service, successful deployment")
		ids := s.latest("web")
		s.ask("running", ids, slices.Concat(jobReads(), partReads())...)
		s.ask("running", ids, scale("nothing"), promote, "GET /v1/client/fs/cat/ALLOC?path=nothing",
			`PUT /v1/client/allocation/ALLOC/signal {"Signal": "SIGCONT"}`, `PUT /v1/job/web/dispatch {}`,
			`PUT /v1/job/web/versions/good/tag {"Version": 0}`, "DELETE /v1/job/web/versions/good/tag",
			"DELETE /v1/namespace/NAMESPACE", "GET /v1/job/web?region=eu",
			"PUT /v1/jobs "+strings.Replace(version("one"), "{", `{"EnforceIndex": true,`, 1))

		s.ask("updating", ids, "PUT /v1/job/web "+version("two"))
		s.chapter("a canary", "running alloc, running alloc, running deployment, running job, service, service, successful deployment")
		ids = s.latest("web")
		harness.Must(s.t, harness.Poll(harness.Patience, func() error {
			_, _, err := s.p.api.Deployments().PromoteAll(ids["DEPLOYMENT"], &api.WriteOptions{Namespace: s.namespace})
			return err // until the canary is healthy
		}))
		const deployed = "successful deployment, successful deployment"
		s.chapter("its promotion", "complete alloc, running alloc, running job, service, "+deployed)

		s.ask("stopping", ids, "DELETE /v1/job/web")
		s.chapter("a stop", "complete alloc, complete alloc, dead stopped job, "+deployed)
		s.ask("stopped", ids, slices.Concat(jobReads(), partReads())...)
		s.ask("stopped", ids, "PUT /v1/client/allocation/ALLOC/restart {}", "DELETE /v1/namespace/NAMESPACE",
			"GET /v1/namespace/NAMESPACE")
		s.ask("in a deleted namespace", ids, "GET /v1/job/web", "DELETE /v1/namespace/NAMESPACE",
			`PUT /v1/namespace/NAMESPACE {"Name": "NAMESPACE"}`)

		s.ask("purging", ids, "DELETE /v1/job/web?purge=true")
		s.chapter("a purge", "complete alloc, complete alloc, purged job, "+deployed)
		s.ask("purged", ids, "GET /v1/job/web", "GET /v1/job/web/summary", "GET /v1/job/web/allocations", "GET /v1/job/web/versions",
			"GET /v1/allocation/ALLOC", "DELETE /v1/job/web?purge=true")
		s.noteTypes(api.TopicService, api.TopicAllocation, api.TopicDeployment, api.TopicEvaluation)
	})
}

func TestTheLifeOfABatchJob(t *testing.T) {
	t.Parallel()
	tell(t, func(s *story) {
		const batch, once = `type = "batch"`, "restart { attempts = 0 }\nreschedule { attempts = 0 }\n"
		s.run("work", batch+"\nconstraint {\nattribute = \"${node.class}\"\nvalue = \"none\"\n}", shellTask("t", "true", ""))
		s.chapter("no node fits", "blocked evaluation, pending job")
		s.ask("waiting", nil, "DELETE /v1/job/work")
		s.chapter("a stop", "canceled evaluation, dead stopped job")
		s.run("work", batch, once+shellTask("t", "trap 'exit 0' USR1; touch local/up; while :; do sleep 0.05; done", ""))
		s.chapter("a start", "canceled evaluation, running alloc, running job")
		ids := s.latest("work")
		harness.Must(s.t, harness.Poll(harness.Patience, func() error {
			_, _, err := s.p.api.AllocFS().Stat(&api.Allocation{ID: ids["ALLOC"]}, "t/local/up", s.query())
			return err
		}))
		s.ask("working", ids, `PUT /v1/client/allocation/ALLOC/signal {"Signal": "SIGUSR1"}`)
		s.chapter("its end", "canceled evaluation, complete alloc, dead job")
		s.run("work", batch, once+shellTask("t", "false", ""))
		s.chapter("a failure", "canceled evaluation, complete alloc, dead job, failed alloc")
	})
}

func TestTheLifeOfAParameterizedJob(t *testing.T) {
	t.Parallel()
	tell(t, func(s *story) {
		s.run("each", "type = \"batch\"\nparameterized { meta_required = [\"n\"] }", shellTask("t", "true", ""))
		s.chapter("the parent", "running job")
		const dispatch = `PUT /v1/job/each/dispatch?idempotency_token=a {"Meta": {"n": "1"}}`
		s.ask("without its meta", nil, "PUT /v1/job/each/dispatch {}")
		s.ask("the first time", nil, dispatch)
		s.chapter("a dispatch", "complete alloc, dead job, running job")
		s.ask("again", nil, dispatch, "DELETE /v1/job/each")
		s.chapter("a stop", "complete alloc, dead job, dead stopped job")
	})
}

func TestEventTopics(t *testing.T) {
	t.Parallel()
	for _, topic := range []api.Topic{"Node", "NodePool", "ACLToken", "ACLPolicy", "Operator", "CSIVolume", "Weather"} {
		onNomad, onCaravan := observe(t, func(t *testing.T, p *product) bool {
			_, err := p.api.EventStream().Stream(t.Context(), map[api.Topic][]string{topic: {"*"}}, 0, nil)
			return err == nil
		})
		compare(t, "event topic: "+string(topic), onNomad, onCaravan)
	}
}

func TestTheFieldsOfTaskEvents(t *testing.T) {
	t.Parallel()
	tell(t, func(s *story) {
		const batch, twice = `type = "batch"`, "restart {\nattempts = 1\ndelay = \"10ms\"\n}\nreschedule { attempts = 0 }\n"
		s.run("missing", batch, twice+strings.Replace(shellTask("t", "", ""), "/bin/sh", "/no/such/program", 1))
		s.run("artifact", batch, twice+shellTask("t", "true", `artifact { source = "http://127.0.0.1:9/nothing" }`))
		s.run("sibling", batch, twice+shellTask("t", "until [ -e ../alloc/up ]; do sleep 0.01; done; false", "")+
			shellTask("other", "touch ../alloc/up; exec sleep 1000", ""))
		s.run("prodded", batch, shellTask("t", "exec sleep 1000", ""))
		s.chapter("three failures", "dead job, dead job, dead job, failed alloc, failed alloc, failed alloc, running alloc, running job")
		s.ask("to make events", s.latest("prodded"),
			`PUT /v1/client/allocation/ALLOC/signal {"Signal": "SIGCONT"}`, "PUT /v1/client/allocation/ALLOC/restart {}", "DELETE /v1/job/prodded")
		s.chapter("a stop", "complete alloc, dead job, dead job, dead job, dead stopped job, failed alloc, failed alloc, failed alloc")

		for job, types := range map[string][]string{
			"missing":  {api.TaskReceived, api.TaskSetup, api.TaskDriverFailure, api.TaskNotRestarting},
			"artifact": {api.TaskArtifactDownloadFailed},
			"sibling":  {api.TaskRestarting, api.TaskSiblingFailed, api.TaskKilling, api.TaskKilled},
			"prodded":  {api.TaskStarted, api.TaskSignaling, api.TaskRestartSignal, api.TaskTerminated},
		} {
			a, _, err := s.p.api.Allocations().Info(s.latest(job)["ALLOC"], s.query())
			harness.Must(s.t, err)
			for _, state := range a.TaskStates {
				for _, event := range state.Events {
					if slices.Contains(types, event.Type) {
						s.seen["task event: "+event.Type] = fieldsSet(event)
						s.seen["task event: DriverError of "+event.Type] = fmt.Sprint(event.DriverError != "", event.Details["driver_error"] != "")
					}
				}
			}
		}
	})
}

// fieldsSet names the fields and details that an event has. Their texts are each product's own.
func fieldsSet(event *api.TaskEvent) string {
	names := slices.Sorted(maps.Keys(event.Details))
	for field, value := range reflect.ValueOf(*event).Fields() {
		if field.Name != "Details" && !value.IsZero() {
			names = append(names, field.Name)
		}
	}
	return strings.Join(names, " ")
}
