package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
)

// subscription reads the event stream one event at a time.
type subscription struct {
	tb      testing.TB
	decoder *json.Decoder
	unread  []nomad.Event
}

func (c client) subscribe(query string) *subscription {
	c.tb.Helper()
	status, _, stream := c.open(http.MethodGet, "/v1/event/stream?"+query, nil)
	equal(c.tb, "the status of the stream "+query, status, http.StatusOK)
	return &subscription{tb: c.tb, decoder: json.NewDecoder(stream)}
}

func (s *subscription) next() nomad.Event {
	s.tb.Helper()
	for len(s.unread) == 0 {
		var frame nomad.Events
		must(s.tb, s.decoder.Decode(&frame))
		s.unread = frame.Events
	}
	event := s.unread[0]
	s.unread = s.unread[1:]
	return event
}

// until returns the next event whose object has a field that prints as wanted.
func (s *subscription) until(field string, wanted any) nomad.Event {
	s.tb.Helper()
	for {
		event := s.next()
		if object, _ := event.Payload[string(event.Topic)].(map[string]any); fmt.Sprint(object[field]) == fmt.Sprint(wanted) {
			return event
		}
	}
}

// gatedScript returns a script that runs until the function is called.
func gatedScript(t *testing.T) (script string, release func()) {
	gate := filepath.Join(t.TempDir(), "gate")
	return "until [ -e " + gate + " ]; do sleep 0.01; done", func() { must(t, os.WriteFile(gate, nil, 0o600)) }
}

func TestAJobThatFinishesHasChangedForEveryReader(t *testing.T) {
	n := start(t, 2)[0]
	script, release := gatedScript(t)
	n.run(shellFile("work", script, parts{job: `type = "batch"`}))
	n.awaitAllocs("work", 1, "running")
	before := n.expect(http.StatusOK, `"Status":"running"`, http.MethodGet, "/v1/job/work", nil)
	running, jobs := decode[nomad.Job](t, before.text), n.subscribe("topic=Job:work")

	release()
	equal(t, "the event's type, which must not pass for a deploy", jobs.until("Status", "dead").Type, "AllocationUpdated")
	dead := await(n.client, "/v1/job/work", func(job nomad.Job) bool { return *job.Status == "dead" })
	equal(t, "ModifyIndex has moved", *dead.ModifyIndex > *running.ModifyIndex, true)
	equal(t, "JobModifyIndex", *dead.JobModifyIndex, *running.JobModifyIndex)
	equal(t, "the list's ModifyIndex has moved", get[[]nomad.JobListStub](n.client, "/v1/jobs")[0].ModifyIndex > *running.ModifyIndex, true)
	resumed := n.subscribe("topic=Job&index=" + before.header.Get("X-Nomad-Index"))
	equal(t, "the type for a subscriber who was away", resumed.until("Status", "dead").Type, "AllocationUpdated")

	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/work?purge=true", nil)
	purge := jobs.next()
	for purge.Payload["Deleted"] == nil {
		purge = jobs.next()
	}
	job, _, err := purge.DeregisteredJob()
	must(t, err)
	equal(t, "the purged job", purge.Type+" "+*job.Type, "JobDeregistered batch")
}

func TestWaitingWorkHasAnEvaluationThatComesAndEnds(t *testing.T) {
	n := start(t, 1)[0]
	evals := n.subscribe("topic=Evaluation:app")
	n.run(dockerFile("app", "x"))
	blocked := evals.until("Status", "blocked")
	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/app", nil)
	equal(t, "the evaluation that is cancelled", evals.until("Status", nomad.EvalStatusCancelled).Key, blocked.Key)
}

func TestAnAllocChangesWhenItGetsASuccessor(t *testing.T) {
	n := start(t, 1)[0]
	n.run(shellFile("app", "false", parts{group: "restart { attempts = 0 }\nreschedule { delay = \"1h\" }"}))
	failed := n.awaitAllocs("app", 1, "failed")[0]
	allocs := n.subscribe("topic=Allocation:" + failed.ID)
	n.expect(http.StatusOK, "", http.MethodPut, "/v1/job/app/evaluate", `{"EvalOptions": {"ForceReschedule": true}}`)
	for {
		event := allocs.next()
		a, err := event.Allocation()
		must(t, err)
		if a.NextAllocation != "" {
			equal(t, "ModifyIndex has moved", a.ModifyIndex > failed.ModifyIndex, true)
			return
		}
	}
}

func TestEventsOfNodePools(t *testing.T) {
	n := start(t, 1)[0]
	pools := n.subscribe("topic=NodePool&topic=Operator")
	n.run(shellFile("app", "true", parts{job: `node_pool = "gpu"`}))
	equal(t, "when a job names a pool", pools.until("Name", "gpu").Type, "NodePoolUpserted")
	n.run(shellFile("app", "exec sleep 1000", parts{job: "constraint {\nattribute = \"${node.class}\"\nvalue = \"none\"\n}"}))
	equal(t, "when it names another", pools.until("Name", "gpu").Type, "NodePoolDeleted")
}

func TestEventsOfTokensAreForAdmins(t *testing.T) {
	n := start(t, 1)[0]
	deployer := n.overTCP(n.token(wire.TokenRequest{Role: wire.Deploy}).Secret)
	deployer.expect(http.StatusForbidden, "admin role", http.MethodGet, "/v1/event/stream?topic=ACLToken", nil)
	tokens, all := n.subscribe("topic=ACLToken"), deployer.subscribe("topic=*")

	token := n.token(wire.TokenRequest{Role: wire.ReadOnly})
	created := tokens.until("AccessorID", token.ID)
	equal(t, "type", created.Type, "ACLTokenUpserted")
	equal(t, "the secret is shown", strings.Contains(fmt.Sprint(created.Payload), token.Secret), false)
	n.expect(http.StatusOK, "", http.MethodDelete, wire.Path(wire.TokenPath, token.ID), nil)
	equal(t, "type", tokens.until("AccessorID", token.ID).Type, "ACLTokenDeleted")

	n.run(dockerFile("app", "x"))
	for event := all.next(); event.Topic != nomad.TopicJob; event = all.next() {
		equal(t, "a deploy token is told of a token", event.Topic == "ACLToken", false)
	}
}

func TestASubscriberWhoResumesIsToldOfWhatHasGone(t *testing.T) {
	n := start(t, 1)[0]
	n.run(webFile("one", ""))
	n.run(dockerFile("app", "hunter2"))
	await(n.client, "/v1/service/web", func(instances []nomad.ServiceRegistration) bool { return len(instances) == 2 })
	last := n.subscribe("topic=Service&index=1").next().Index

	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/app?purge=true", nil)
	n.expect(http.StatusOK, "", http.MethodPut, "/v1/job/web/scale", `{"Count": 1, "Target": {"Group": "g"}}`)
	stays := await(n.client, "/v1/service/web", func(instances []nomad.ServiceRegistration) bool { return len(instances) == 1 })[0]

	reader := n.overTCP(n.token(wire.TokenRequest{Role: wire.ReadOnly}).Secret)
	gone := reader.subscribe(fmt.Sprint("topic=Service&index=", last+1)).next()
	equal(t, "the first event of services", gone.Type, "ServiceDeregistration")
	equal(t, "it names the instance that stays", gone.Key == stays.ID, false)
	purge := reader.subscribe(fmt.Sprint("topic=Job:app&index=", last+1)).next()
	equal(t, "the job is purged", purge.Payload["Deleted"], any(true))
	equal(t, "its password is shown", strings.Contains(fmt.Sprint(purge.Payload), "hunter2"), false)
}
