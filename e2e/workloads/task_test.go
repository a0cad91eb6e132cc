package workloads_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

// awaitLines waits until tasks have written exactly these lines to a file in Out.
func (s *site) awaitLines(name string, lines ...string) {
	s.tb.Helper()
	s.until("the lines of "+name, func() error {
		return harness.Equal(strings.Join(s.cluster.Lines(name), ", "), strings.Join(lines, ", "))
	})
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	s := plainSite(t, 1).start()
	const say = "echo $NOMAD_TASK_NAME >> $OUT/order; "
	await := func(name string) string { return "until grep -qx " + name + " $OUT/order; do sleep 0.02; done; " }
	s.launch(job{name: "steps", batch: true, tasks: []task{
		{name: "last", script: say, more: hook("poststop", false)},
		{name: "announce", script: await("main") + say, more: hook("poststart", false)},
		{name: "main", script: say + await("announce")},
		{name: "setup", script: await("side") + say, more: hook("prestart", false)},
		{name: "side", script: "trap 'echo side stopped >> $OUT/order; exit' TERM INT; " + say + "sleep 600 & wait", more: hook("prestart", true)},
	}}, "complete")
	s.awaitLines("order", "side", "setup", "main", "announce", "side stopped", "last")
}

func TestArtifactOverHTTP(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	dir := t.TempDir()
	harness.Must(t, os.WriteFile(filepath.Join(dir, "page.tpl"), []byte(`made for {{ env "NOMAD_JOB_ID" }}`), 0o644))
	harness.Must(t, archive.AddFS(os.DirFS(dir)))
	harness.Must(t, archive.Close())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(packed.Bytes()) }))
	defer server.Close()
	fetching := func(name string, sum [sha256.Size]byte) job {
		return job{name: name, batch: true, tasks: []task{{
			script: "cat local/page",
			more: block("artifact", fmt.Sprintf("source = \"%s/app.zip\"\noptions { checksum = \"sha256:%x\" }", server.URL, sum)) +
				block("template", `source = "local/page.tpl"`, `destination = "local/page"`),
		}}}
	}

	s := plainSite(t, 1).start()
	s.awaitLog(s.launch(fetching("good", sha256.Sum256(packed.Bytes())), "complete"), "main", "made for good")
	status := s.Run("alloc", "status", s.launch(fetching("bad", sha256.Sum256(nil)), "failed"))
	s.must(harness.Contains(status, "Failed Artifact Download", "checksum"))
}

func TestArtifactFromGit(t *testing.T) {
	t.Parallel()
	git, dir := rig.NeedProgram(t, "git"), t.TempDir()
	s := plainSite(t, 1).start()
	s.output(exec.Command("sh", "-ec", `cd "$0"; git init -q repo; cd repo
		for word in first second; do
			echo $word > word; git add word; git -c user.name=test -c user.email=test@example.com commit -qm $word; git tag $word
		done`, dir))
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	id := s.launch(job{name: "clone", batch: true, tasks: []task{{
		script: "cat local/repo/word",
		more:   block("artifact", fmt.Sprintf(`source = "git::%s/repo"`, server.URL), `destination = "local/repo"`, `options { ref = "first" }`),
	}}}, "complete")
	s.awaitLog(id, "main", "first")
}

func TestGRPCCheck(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	server, states := grpc.NewServer(), health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	s := plainSite(t, 1).start()
	id := s.launch(job{name: "rpc", tasks: []task{{script: idle, more: block("service",
		`name = "rpc"`, `address = "127.0.0.1"`, fmt.Sprintf(`port = "%d"`, listener.Addr().(*net.TCPAddr).Port), check("grpc"),
	)}}}, "running")
	s.awaitSaying([]string{"alloc", "checks", id}, "success")
	states.Shutdown()
	s.awaitSaying([]string{"alloc", "checks", id}, "failure", "not serving")
}

func TestJobLogsFollowsEveryNode(t *testing.T) {
	t.Parallel()
	s := plainSite(t, 3).start()
	chorus := job{name: "chorus", group: "count = 2", tasks: []task{{
		script: `trap 'echo again on $NODE' HUP; echo first on $NODE; ` + idle, more: template("local/env", `NODE={{ env "node.unique.name" }}`, "env = true"),
	}}}
	s.RunJob(chorus.String(), "-detach")
	allocs := s.AwaitAllocs("chorus", "running", 2)

	follow := s.Command("job", "logs", "-f", "chorus")
	file, err := os.Create(filepath.Join(s.cluster.Out, "followed"))
	s.must(err)
	defer file.Close()
	follow.Stdout = file
	s.must(follow.Start())
	defer func() { _, _ = follow.Process.Kill(), follow.Wait() }()
	await := func(parts ...string) {
		t.Helper()
		s.until("the merged logs", func() error { return harness.Contains(strings.Join(s.cluster.Lines("followed"), "\n"), parts...) })
	}
	for _, a := range allocs {
		await("first on " + a.NodeName)
		s.Run("alloc", "signal", "-s", "SIGHUP", a.ID)
		await(a.ID[:8], "again on "+a.NodeName)
	}
	s.Run("job", "scale", "-detach", "chorus", "3")
	await("first on n1", "first on n2", "first on n3")
}
