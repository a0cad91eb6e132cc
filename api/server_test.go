package api

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"caravan/agent/agenttest"
	"caravan/agent/config"
	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/wire"
)

func TestFilesAreClosedToOthers(t *testing.T) {
	n := start(t, 1)[0]
	for name, want := range map[string]os.FileMode{SocketName: 0o660, AdminTokenName: 0o600} {
		info, err := os.Stat(n.file(name))
		must(t, err)
		equal(t, name, info.Mode().Perm(), want)
	}
	again, err := access.AdminSecret(n.file(AdminTokenName))
	must(t, err)
	equal(t, "the admin token after a restart", again, n.adminSecret())
}

func TestPortInUse(t *testing.T) {
	taken, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer taken.Close()
	a := agenttest.Start(t, 1, func(c *config.Config) { c.Ports.HTTP = taken.Addr().(*net.TCPAddr).AddrPort().Port() })[0]
	if err := New(a, slog.New(slog.DiscardHandler)).Listen(); err == nil || !strings.Contains(err.Error(), "set ports.http") {
		t.Errorf("got %v", err)
	}
}

func TestBadRequests(t *testing.T) {
	n := start(t, 1)[0]
	n.run(dockerFile("app", "x"))
	node := "/v1/node/" + string(n.agent.ID())
	for _, bad := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"PUT /v1/jobs", "{", 400, "not the JSON"},
		{"POST /v1/jobs", "{}", 400, "no job"},
		{"PUT /v1/jobs", `{"Job": 7}`, 400, ""},
		{"PUT /v1/jobs", `{"Job": {"ID": "a", "Colour": "red"}}`, 400, "Colour"},
		{"PUT /v1/jobs", `{"Job": {"ID": "a", "TaskGroups": [null]}}`, 400, ""},
		{"PUT /v1/jobs", strings.Repeat("[", 100_000), 400, "nests deeper"},
		{"PUT /v1/jobs/parse", `{"JobHCL": "job \"a\" { meta { x = file(\"/etc/hostname\") } }"}`, 400, "input.hcl:1"},
		{"PUT /v1/job/app/scale", `{"Count": 1}`, 400, "no group"},
		{"PUT /v1/job/app/scale", `{"Count": 4294967297, "Target": {"Group": "g"}}`, 400, "from 0 to 50000"},
		{"PUT /v1/job/app/scale", strings.Repeat(" ", maxScalingNote+1), 413, "16 KiB"},
		{"PUT /v1/job/app/dispatch", "{}", 400, "parameterized"},
		{"PUT /v1/job/app/revert", `{"JobVersion": 9}`, 404, "9"},
		{"DELETE /v1/job/app?purge=maybe", "", 400, "true or false"},
		{"GET /v1/job/app/versions?diff_version=x", "", 400, "whole number"},
		{"GET /v1/job/nothing", "", 404, "job nothing not found"},
		{"GET /v1/jobs?index=soon", "", 400, "whole number"},
		{"GET /v1/jobs?index=1&wait=5", "", 400, "duration"},
		{"GET /v1/jobs?filter=a+b", "", 400, "cannot be read"},
		{"GET /v1/jobs?filter=Colour==1", "", 400, "Colour"},
		{"GET /v1/jobs?filter=" + strings.Repeat("(", 200), "", 400, "cannot be read"},
		{"GET /v1/jobs?next_token=x", "", 400, "next_token"},
		{"GET /v1/jobs?a=%zz", "", 400, "query string"},
		{"GET /v1/allocation/abc", "", 404, "alloc abc not found"},
		{"GET /v1/client/stats?node_id=abc", "", 404, "node abc not found"},
		{"GET /v1/event/stream?topic=Weather", "", 400, "Weather"},
		{"GET /v1/service/web?choose=two", "", 400, "COUNT|KEY"},
		{"PUT " + node + "/eligibility", `{"Eligibility": "maybe"}`, 400, "maybe"},
		{"PUT /v1/search", `{"Context": "weather"}`, 400, "weather"},
		{"PUT /v1/var/a", "{}", 400, "at least one item"},
		{"PUT /v1/var/a.b", `{"Items": {"a": "b"}}`, 400, "path"},
		{"PUT /v1/var/nomad/x", `{"Items": {"a": "b"}}`, 400, "reserved"},
		{"GET /v1/var/a?namespace=*", "", 400, "namespace"},
		{"DELETE /v1/var/a?namespace=*", "", 400, "namespace"},
		{"PUT /v1/var/a?namespace=*", `{"Items": {"a": "b"}}`, 400, "namespace"},
		{"PUT /v1/var/a", fmt.Sprintf(`{"Items": {"a": %q}}`, strings.Repeat("x", maxVariable)), 400, "64 KiB"},
		{"PUT /v1/var/a?lock-acquire", `{"Items": {"a": "b"}}`, 501, "no variable locks"},
		{"PUT " + wire.TokensPath, `{"Name": "ci", "Role": "boss"}`, 400, "no role"},
		{"PUT " + wire.SnapshotPath, "junk", 400, "snapshot"},
		{"DELETE /v1/jobs", "", 405, "takes GET, PUT"},
		{"GET /v1/acl/policies", "", 501, "no ACL policies"},
		{"GET /v1/jobs/statuses", "", 501, "/v1/jobs lists"},
		{"GET /v1/weather", "", 404, "no endpoint /v1/weather"},
	} {
		method, path, _ := strings.Cut(bad.request, " ")
		if r := n.send(method, path, bad.body); r.status != bad.status || !strings.Contains(r.text, bad.says) {
			t.Errorf("%.80s: got %d %q, want %d with %q", bad.request, r.status, r.text, bad.status, bad.says)
		}
	}
	n.expect(http.StatusBadRequest, "the URL names", http.MethodPut, "/v1/job/other", registration(t, dockerFile("app", "y")))
	jobs := get[wire.Status](n.client, wire.StatusPath).Jobs
	if len(jobs) != 1 || jobs[0].Version != 0 || jobs[0].Stopped {
		t.Errorf("bad requests left the jobs as %+v", jobs)
	}
}

func TestARequestThatIsOpenAtShutdownIsToldSo(t *testing.T) {
	nodes := start(t, 2)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, path := range []string{"/v1/jobs?index=9007199254740991", wire.StatusPath + "?node_id=" + string(nodes[1].agent.ID())} {
		answer := httptest.NewRecorder()
		nodes[0].router.handle(access.Socket, answer, httptest.NewRequestWithContext(stopped, http.MethodGet, path, nil))
		if answer.Code != http.StatusServiceUnavailable || !strings.Contains(answer.Body.String(), "the agent is stopping") {
			t.Errorf("%s: got %d %q", path, answer.Code, answer.Body)
		}
	}
}

func TestPanicFailsOnlyItsRequest(t *testing.T) {
	table := []endpoint{{http.MethodGet, "/bug", access.ReadCluster, global, func(*call.Call) error { panic("oops") }}}
	r := newRouter(access.NewAuthenticator(access.Options{}), nil, table, slog.New(slog.DiscardHandler))
	answer := httptest.NewRecorder()
	r.handle(access.Socket, answer, httptest.NewRequest(http.MethodGet, "/bug", nil))
	equal(t, "status", answer.Code, http.StatusInternalServerError)
	equal(t, "says so", strings.Contains(answer.Body.String(), "bug in Caravan"), true)
}
