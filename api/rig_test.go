package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/vishvananda/netlink"

	"caravan/agent/agenttest"
	"caravan/agent/config"
	"caravan/api/wire"
	"caravan/internal/rig"
	"caravan/jobspec"
	"caravan/model"
	"caravan/store"
)

// patience bounds every wait of these tests, none of which is expected to last.
const patience = time.Minute

func TestMain(m *testing.M) { agenttest.Main(m) }

// testNode is a real agent with its API, and an admin's client of that.
type testNode struct {
	*Server
	*backend
	client
}

func start(tb testing.TB, size int, edits ...func(*config.Config)) (nodes []*testNode) {
	tb.Helper()
	for _, a := range agenttest.Start(tb, size, edits...) {
		s := New(a, slog.New(slog.NewTextHandler(tb.Output(), nil)))
		must(tb, s.Listen())
		ctx, stop := context.WithCancel(context.Background())
		stopped := make(chan error, 1)
		go func() { stopped <- s.Run(ctx) }()
		tb.Cleanup(func() {
			stop()
			if err := <-stopped; err != nil {
				tb.Error(err)
			}
		})
		n := &testNode{Server: s, backend: s.backend}
		n.client = socketClient(tb, n.file(SocketName))
		nodes = append(nodes, n)
	}
	return nodes
}

func (n *testNode) file(name string) string { return filepath.Join(n.agent.Config().DataDir, name) }

// overTCP returns a client of the TCP listener that shows a secret, if one is given.
func (n *testNode) overTCP(secret string) client {
	transport := &http.Transport{}
	n.tb.Cleanup(transport.CloseIdleConnections)
	return client{tb: n.tb, base: n.URL(), http: &http.Client{Transport: transport}}.with("X-Nomad-Token", secret)
}

func (n *testNode) token(request wire.TokenRequest) wire.NewToken {
	n.tb.Helper()
	request.Name = "test"
	return put[wire.NewToken](n.client, wire.TokensPath, request)
}

// nomad returns Nomad's own client, over TCP.
func (n *testNode) nomad(secret string) *nomad.Client {
	n.tb.Helper()
	c, err := nomad.NewClient(&nomad.Config{Address: n.URL(), SecretID: secret})
	must(n.tb, err)
	n.tb.Cleanup(c.Close)
	return c
}

func (n *testNode) adminSecret() string {
	n.tb.Helper()
	secret, err := os.ReadFile(n.file(AdminTokenName))
	must(n.tb, err)
	return strings.TrimSpace(string(secret))
}

type client struct {
	tb     testing.TB
	base   string
	http   *http.Client
	header http.Header
}

func socketClient(tb testing.TB, path string) client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	return client{tb: tb, base: "http://agent", http: &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	if c.header == nil {
		c.header = http.Header{}
	}
	c.header.Set(name, value)
	return c
}

// open sends a request, whose body is a string or is made JSON. The answer is closed when the test ends.
func (c client) open(method, path string, body any) (status int, header http.Header, content io.Reader) {
	c.tb.Helper()
	text, isText := body.(string)
	if !isText && body != nil {
		data, err := json.Marshal(body)
		must(c.tb, err)
		text = string(data)
	}
	ctx, cancel := context.WithTimeout(c.tb.Context(), patience)
	c.tb.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(text))
	must(c.tb, err)
	if c.header != nil {
		request.Header = c.header.Clone()
	}
	response, err := c.http.Do(request) //nolint:bodyclose // Ending its context closes it.
	must(c.tb, err)
	return response.StatusCode, response.Header, response.Body
}

type reply struct {
	status int
	header http.Header
	text   string
}

func (c client) send(method, path string, body any) reply {
	c.tb.Helper()
	status, header, content := c.open(method, path, body)
	var text bytes.Buffer
	_, err := text.ReadFrom(content)
	must(c.tb, err)
	return reply{status, header, text.String()}
}

// expect sends a request, and checks the status of the answer and that it holds some text.
func (c client) expect(status int, text, method, path string, body any) reply {
	c.tb.Helper()
	r := c.send(method, path, body)
	if r.status != status || !strings.Contains(r.text, text) {
		c.tb.Fatalf("%s %s: got %d %.300q, want %d with %q", method, path, r.status, r.text, status, text)
	}
	return r
}

func decode[T any](tb testing.TB, text string) (value T) {
	tb.Helper()
	must(tb, json.Unmarshal([]byte(text), &value))
	return value
}

func get[T any](c client, path string) T {
	c.tb.Helper()
	return decode[T](c.tb, c.expect(http.StatusOK, "", http.MethodGet, path, nil).text)
}

func put[T any](c client, path string, body any) T {
	c.tb.Helper()
	return decode[T](c.tb, c.expect(http.StatusOK, "", http.MethodPut, path, body).text)
}

// await follows a path with blocking queries until its value is as wanted.
func await[T any](c client, path string, wanted func(T) bool) T {
	c.tb.Helper()
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	for index := "0"; ; {
		r := c.expect(http.StatusOK, "", http.MethodGet, path+separator+"index="+index, nil)
		if value := decode[T](c.tb, r.text); wanted(value) {
			return value
		}
		index = r.header.Get("X-Nomad-Index")
	}
}

func (c client) awaitAllocs(job string, count int, status string) (found []*wire.AllocStub) {
	c.tb.Helper()
	await(c, "/v1/job/"+job+"/allocations", func(all []*wire.AllocStub) bool {
		found = slices.DeleteFunc(all, func(a *wire.AllocStub) bool { return a.ClientStatus != status })
		return len(found) == count
	})
	return found
}

func (c client) awaitWebDeployed(version uint64) {
	c.tb.Helper()
	await(c, "/v1/job/web/deployment", func(d *nomad.Deployment) bool {
		return d != nil && d.JobVersion == version && d.Status == nomad.DeploymentStatusSuccessful
	})
}

// farAlloc stores an alloc of the job far, with these services, on a node that has never answered. It returns that
// node. The job has no current version, so no steward acts on it.
func (n *testNode) farAlloc(services []model.ServiceInstance) model.NodeID {
	node := &model.Node{ID: model.NewID[model.NodeID]()}
	job := &model.Job{Key: model.JobKey{Namespace: model.DefaultNamespace, ID: "far"}, Revision: "r", Groups: []*model.Group{{Name: "g"}}}
	n.store.Write(func(tx *store.Tx) {
		tx.Put(node)
		tx.Put(job)
		tx.Put(&model.Placement{ID: "a", Job: job.Key, Revision: job.Revision, Group: "g", Node: node.ID})
		tx.Put(&model.Report{Alloc: "a", Job: job.Key, Node: node.ID, Services: services})
	})
	return node.ID
}

// parts are the lines that a test adds to the blocks of a job.
type parts struct{ job, group, task string }

// shellFile returns the file of a job with a group g, whose task t runs a script.
func shellFile(id, script string, p parts) string {
	return fmt.Sprintf(`job %q {
  %s
  group "g" {
    %s
    ephemeral_disk { size = 10 }
    task "t" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      logs {
        max_files     = 1
        max_file_size = 5
      }
      resources {
        cpu    = 5
        memory = 32
      }
      %s
    }
  }
}
`, id, p.job, p.group, script, p.task)
}

// dockerFile returns the file of a job that never starts, since these agents have no Docker.
func dockerFile(id, password string) string {
	return fmt.Sprintf(`job %q {
  group "g" {
    task "t" {
      driver = "docker"
      config {
        image = "registry.invalid/app:1"
        auth {
          username = "ci"
          password = %q
        }
      }
    }
  }
}
`, id, password)
}

func registration(tb testing.TB, file string) nomad.JobRegisterRequest {
	tb.Helper()
	parsed, err := jobspec.Parse("test.nomad.hcl", []byte(file), jobspec.Options{})
	must(tb, err)
	return nomad.JobRegisterRequest{Job: parsed.Job, Submission: parsed.Submission}
}

func (c client) run(file string) {
	c.tb.Helper()
	put[wire.RegisterResponse](c, "/v1/jobs", registration(c.tb, file))
}

// stop stops a job of one alloc, and waits for that to end.
func (c client) stop(job string) {
	c.tb.Helper()
	c.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/"+job, nil)
	c.awaitAllocs(job, 1, "complete")
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// isolated runs a test again in a network namespace that has only loopback, for programs that like to call home.
// It reports whether this is that second run, which is the one to do the work.
func isolated(t *testing.T) bool {
	t.Helper()
	const mark = "CARAVAN_TEST_ISOLATED"
	rig.NeedRoot(t)
	if os.Getenv(mark) != "" {
		loopback, err := netlink.LinkByName("lo")
		must(t, errors.Join(err, netlink.LinkSetUp(loopback)))
		return true
	}
	self, err := os.Executable()
	must(t, err)
	again := exec.Command(self, "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$", "-test.timeout=5m")
	again.Env = append(os.Environ(), mark+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if output, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}
