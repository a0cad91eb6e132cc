package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"caravan/api/wire"
	"caravan/model"
	"caravan/problem"
	"caravan/store"
)

func (c client) awaitProblem(code model.ProblemCode) (found wire.Notice) {
	c.tb.Helper()
	await(c, wire.StatusPath, func(s wire.Status) bool {
		for _, n := range s.Attention {
			if n.Code == code {
				found = n
			}
		}
		return found.ID != ""
	})
	return found
}

func TestEveryNodeAndEveryRouteShowTheSameCrashLoop(t *testing.T) {
	nodes := start(t, 2)
	nodes[0].run(shellFile("web", "exit 7", parts{group: "restart {\nattempts = 2\ndelay = \"10ms\"\n}\nreschedule { delay = \"1h\" }"}))
	nodes[0].awaitAllocs("web", 1, "failed")
	nodes[1].awaitAllocs("web", 1, "failed")
	loop := nodes[0].awaitProblem(problem.CrashLoop)
	equal(t, "the exit code is quoted", strings.Contains(loop.Problem, "3 times so far: Exit Code: 7"), true)
	equal(t, "the other node's", nodes[1].awaitProblem(problem.CrashLoop), loop)
	equal(t, "the job's", get[[]wire.Notice](nodes[1].client, wire.ProblemsPath+"?job=web")[0], loop)
	equal(t, "why's", get[wire.Why](nodes[1].client, wire.Path(wire.WhyPath, "web")).Problems[0], loop)
	nodes[1].expect(http.StatusConflict, "clears by itself", http.MethodPut, wire.Path(wire.AcknowledgePath, loop.ID), struct{}{})
}

func TestALostWriteIsReadAndThenAcknowledged(t *testing.T) {
	n := start(t, 1)[0]
	n.store.Write(func(tx *store.Tx) {
		tx.Put(&model.LostWrite{ID: "1", Variable: model.VariableKey{Namespace: "team", Path: "db"}, Items: map[string]string{"k": "hush"}})
	})
	id := n.awaitProblem(problem.WriteLost).ID
	value := wire.Path(wire.LostValuePath, id)
	n.expect(http.StatusNotFound, "", http.MethodGet, value, nil)
	value += "?namespace=team"
	n.overTCP(n.token(wire.TokenRequest{Name: "r", Role: wire.ReadOnly}).Secret).expect(http.StatusForbidden, "", http.MethodGet, value, nil)
	n.expect(http.StatusOK, `"hush"`, http.MethodGet, value, nil)
	n.expect(http.StatusOK, "", http.MethodPut, wire.Path(wire.AcknowledgePath, id)+"?namespace=team", struct{}{})
	equal(t, "values that are kept", len(store.Get(n.store, (*store.View).LostWrites)), 0)
}

func TestAReceiverIsAddedTestedAndRemovedWithoutShowingItsURL(t *testing.T) {
	posts := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	}))
	defer server.Close()
	n, path := start(t, 1)[0], wire.Path(wire.ReceiverPath, "ops")
	n.expect(http.StatusBadRequest, "no format", http.MethodPut, path, wire.ReceiverRequest{URL: server.URL, Format: "fax"})
	n.expect(http.StatusOK, "", http.MethodPut, path, wire.ReceiverRequest{URL: server.URL + "/hush"})
	equal(t, "the list shows the URL", strings.Contains(n.expect(http.StatusOK, "ops", http.MethodGet, wire.ReceiversPath, nil).text, "hush"), false)
	n.expect(http.StatusOK, "", http.MethodPut, wire.Path(wire.ReceiverTestPath, "ops"), struct{}{})
	equal(t, "a test was posted", strings.Contains(<-posts, `"Code":"test"`), true)
	n.expect(http.StatusOK, "", http.MethodDelete, path, nil)
	n.expect(http.StatusNotFound, "receiver ops", http.MethodPut, wire.Path(wire.ReceiverTestPath, "ops"), struct{}{})
}

func TestAnAutoRevertIsToldWithItsCause(t *testing.T) {
	n := start(t, 1)[0]
	update := parts{group: `restart { attempts = 0 }
		update {
			auto_revert       = true
			min_healthy_time  = "1s"
			healthy_deadline  = "1m"
			progress_deadline = "0s"
		}`}
	n.run(shellFile("web", "exec sleep 1000", update))
	n.awaitWebDeployed(0)
	n.run(shellFile("web", "exit 9", update))
	n.awaitWebDeployed(2)
	problems := get[wire.Why](n.client, wire.Path(wire.WhyPath, "web")).Problems
	if len(problems) != 1 || problems[0].Code != problem.RolloutReverted || !strings.Contains(problems[0].Problem, "Exit Code: 9") {
		t.Fatalf("job why has %+v", problems)
	}
	n.expect(http.StatusOK, "", http.MethodPut, wire.Path(wire.AcknowledgePath, problems[0].ID), struct{}{})
	equal(t, "acknowledged problems", get[wire.Status](n.client, wire.StatusPath).Acknowledged, 1)
}
