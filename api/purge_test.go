package api

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/store"
)

func (n *testNode) awaitNoRemnants() {
	n.tb.Helper()
	ctx, cancel := context.WithTimeout(n.tb.Context(), patience)
	defer cancel()
	must(n.tb, n.store.Until(ctx, func(v *store.View) bool { return len(v.Remnants()) == 0 }, store.KindReport.Topic()))
}

func TestAVariableIsGuardedUntilAPurgedJobsTasksHaveEnded(t *testing.T) {
	const path, script = "/v1/var/nomad/jobs/app/g/after", `{"Items": {"script": "id"}}`
	n := start(t, 1)[0]
	plain := n.overTCP(n.token(wire.TokenRequest{Role: wire.Deploy}).Secret)
	release := filepath.Join(t.TempDir(), "release")
	n.run(shellFile("app", "exec sleep 1000", parts{group: `task "after" {
      lifecycle { hook = "poststop" }
      logs {
        max_files     = 1
        max_file_size = 1
      }
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "until [ -e ` + release + ` ]; do sleep 0.01; done"]
      }
      template {
        destination = "local/script"
        data        = "{{ nomadVarExists \"nomad/jobs/app/g/after\" }}"
      }
    }`}))
	n.awaitAllocs("app", 1, "running")

	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/app?purge=true", nil)
	plain.expect(http.StatusForbidden, "-raw-exec", http.MethodPut, path, script)
	put[nomad.Variable](plain, "/v1/var/nomad/jobs/app/g/t", script) // that task has no template

	must(t, os.WriteFile(release, nil, 0o600))
	n.awaitNoRemnants()
	put[nomad.Variable](plain, path, script)
}

func TestTheChildrenOfAPurgedJobAreListedWhileTheyRun(t *testing.T) {
	n := start(t, 1)[0]
	expect := func(when string, want int) {
		t.Helper()
		inStatus, onDashboard := get[wire.Status](n.client, wire.StatusPath).JobsTotal, get[wire.JobPage](n.client, wire.JobsPath).Total
		equal(t, "jobs listed "+when, [2]int{inStatus, onDashboard}, [2]int{want, want})
	}
	n.run(shellFile("work", "exec sleep 1000", parts{job: "type = \"batch\"\nparameterized {}"}))
	child := put[nomad.JobDispatchResponse](n.client, "/v1/job/work/dispatch", nil).DispatchedJobID
	n.awaitAllocs(child, 1, "running")
	expect("with the parent", 1)
	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/work?purge=true", nil)
	expect("after the purge", 1)
	n.stop(child)
	expect("after the child's end", 0)
}

func TestAPurgeCanSkipTheShutdownDelay(t *testing.T) {
	n := start(t, 1)[0]
	n.run(shellFile("app", "exec sleep 1000", parts{task: `shutdown_delay = "1h"`}))
	n.awaitAllocs("app", 1, "running")
	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/app?purge=true&no_shutdown_delay=true", nil)
	n.awaitNoRemnants()
}
