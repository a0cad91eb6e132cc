package api

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/wire"
	"caravan/model"
)

// remote runs a batch task on the second of two nodes, and returns the first, through which tests reach it.
func remote(t *testing.T, script string) (*testNode, *nomad.Allocation) {
	t.Helper()
	n := start(t, 2)[0]
	n.run(shellFile("far", script, parts{job: `type = "batch"
  constraint {
    attribute = "${node.unique.name}"
    value     = "n2"
  }`}))
	return n, get[*nomad.Allocation](n.client, "/v1/allocation/"+n.awaitAllocs("far", 1, "running")[0].ID)
}

func TestFollowLogsUntilTheTaskEnds(t *testing.T) {
	n, a := remote(t, "trap 'echo two; exit 0' USR1; echo one; sleep 1000 & wait")
	logs := "/v1/client/fs/logs/" + a.ID + "?task=t&type=stdout&follow=true"
	_, _, plain := n.open(http.MethodGet, logs+"&plain=true", nil)
	lines := bufio.NewReader(plain)
	first, err := lines.ReadString('\n')
	must(t, err)
	put[struct{}](n.client, "/v1/client/allocation/"+a.ID+"/signal", `{"Signal": "SIGUSR1"}`)
	rest, err := io.ReadAll(lines)
	must(t, err)
	equal(t, "output", first+string(rest), "one\ntwo\n")

	n.awaitAllocs("far", 1, "complete")
	frame := get[nomad.StreamFrame](n.client, logs+"&origin=end&offset=4")
	equal(t, "the end of a finished log", string(frame.Data), "two\n")
	n.expect(http.StatusBadRequest, "no task", http.MethodGet, "/v1/client/fs/logs/"+a.ID+"?type=stdout&task=../../t/local/x", nil)
	n.expect(http.StatusConflict, "has ended", http.MethodPut, "/v1/client/allocation/"+a.ID+"/restart", nil)

	collect := wire.GCPath + "?node_id=" + a.NodeID
	n.expect(http.StatusOK, a.ID, http.MethodPut, collect, wire.GCRequest{DryRun: true})
	n.expect(http.StatusOK, "alloc", http.MethodGet, "/v1/client/fs/ls/"+a.ID, nil)
	n.expect(http.StatusOK, `"Done"`, http.MethodPut, collect, nil)
	n.expect(http.StatusNotFound, "", http.MethodGet, "/v1/client/fs/ls/"+a.ID, nil)
}

func TestExec(t *testing.T) {
	n, a := remote(t, "exec sleep 1000")
	allocs := n.nomad(n.adminSecret()).Allocations()
	var stdout, stderr bytes.Buffer
	input := strings.Repeat("0123456789", 50_000)
	code, err := allocs.Exec(t.Context(), a, "t", false, []string{"/bin/sh", "-c", "cat; echo oops >&2; exit 3"},
		strings.NewReader(input), &stdout, &stderr, nil, nil)
	must(t, err)
	equal(t, "exit code", code, 3)
	equal(t, "the input came back", stdout.String() == input, true)
	equal(t, "stderr", stderr.String(), "oops\n")

	sizes := make(chan nomad.TerminalSize, 1)
	sizes <- nomad.TerminalSize{Width: 91, Height: 17}
	keyboard, keys := io.Pipe()
	defer keys.Close()
	code, err = allocs.Exec(t.Context(), a, "t", true, []string{"/bin/sh", "-c", `until [ "$(stty size)" = "17 91" ]; do :; done`},
		keyboard, io.Discard, io.Discard, sizes, nil)
	must(t, err)
	equal(t, "exit code once the terminal has its size", code, 0)

	_, err = allocs.Exec(t.Context(), a, "nobody", false, []string{"true"}, keyboard, io.Discard, io.Discard, nil, nil)
	if err == nil || !strings.Contains(err.Error(), "nobody") {
		t.Errorf("exec in an unknown task: %v", err)
	}
}

func TestNodeThatHasGone(t *testing.T) {
	n, a := remote(t, "exec sleep 1000")
	equal(t, "tasks measured", len(get[nomad.AllocResourceUsage](n.client, "/v1/client/allocation/"+a.ID+"/stats").Tasks), 1)
	n.store.SetLiveness(model.NodeID(a.NodeID), model.Unreachable, time.Now().Add(-time.Hour))

	n.expect(http.StatusServiceUnavailable, "node n2 cannot be reached", http.MethodGet, "/v1/client/fs/ls/"+a.ID, nil)
	equal(t, "node status", get[nomad.Node](n.client, "/v1/node/"+a.NodeID).Status, nomad.NodeStatusDown)
	listed := get[[]wire.AllocStub](n.client, "/v1/allocations?prefix="+a.ID[:7])[0]
	equal(t, "alloc status", listed.ClientStatus, nomad.AllocClientStatusLost)
	equal(t, "the report shows its age", listed.ReportAge >= time.Hour, true)
	n.expect(http.StatusOK, "agent node forget n2", http.MethodGet, wire.StatusPath, nil)
}

func TestAnAllocThatTurnsLostWakesBlockingQueries(t *testing.T) {
	n := start(t, 2)[0]
	// With no node to replace it on, the steward has nothing to write when the time is up.
	n.run(shellFile("far", "exec sleep 1000", parts{group: `disconnect { lost_after = "1h" }`, job: `constraint {
    attribute = "${node.unique.name}"
    value     = "n2"
  }`}))
	a := n.awaitAllocs("far", 1, "running")[0]
	n.store.SetLiveness(model.NodeID(a.NodeID), model.Unreachable, time.Now().Add(time.Second-time.Hour))
	n.awaitAllocs("far", 1, "lost")
}

func TestForgettingANodeWakesBlockingQueriesForItsAllocs(t *testing.T) {
	n := start(t, 1)[0]
	far := n.farAlloc(nil)
	n.awaitAllocs("far", 1, "unknown")
	const path = "/v1/job/far/allocations"
	index := n.expect(http.StatusOK, "", http.MethodGet, path, nil).header.Get("X-Nomad-Index")
	n.expect(http.StatusOK, "", http.MethodPut, wire.Path(wire.ForgetPath, far), nil)
	n.expect(http.StatusOK, `"lost"`, http.MethodGet, path+"?index="+index, nil)
}

// closingBody is a request's body that, like net/http's once an answer has begun, cannot be read again after its end.
type closingBody struct{ text string }

func (b *closingBody) Read(p []byte) (n int, err error) {
	if b.text == "" {
		return 0, http.ErrBodyReadAfterClose
	}
	n, b.text = copy(p, b.text), ""
	return n, io.EOF
}

func TestARelayedAnswerOutlastsTheRequestsBody(t *testing.T) {
	nodes := start(t, 2)
	request := httptest.NewRequest(http.MethodPut, wire.GCPath+"?node_id="+string(nodes[1].agent.ID()), &closingBody{"{}"})
	request.ContentLength = int64(len("{}"))
	answer := httptest.NewRecorder()
	nodes[0].router.handle(access.Socket, answer, request)
	if !strings.Contains(answer.Body.String(), `"Done"`) {
		t.Errorf("got %d %q", answer.Code, answer.Body)
	}
}
