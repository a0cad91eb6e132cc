// Package dashboard_test uses the dashboard in headless Chromium, against three nodes of the real binary.
package dashboard_test

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"caravan/agent/agenttest"
	"caravan/api/wire"
	"caravan/drivers/plugin"
	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, plugin.Verb) { // of a node that runs inside a test
		agenttest.Main(m)
		return
	}
	os.Exit(harness.Main(m))
}

// newCluster lays out three nodes, unless there is no browser to look at them with.
func newCluster(tb testing.TB) *harness.Cluster {
	tb.Helper()
	rig.NeedProgram(tb, browserProgram)
	return harness.Loopback(tb, 3)
}

func origin(n *harness.Node) string {
	return "http://" + netip.AddrPortFrom(n.Addr, harness.HTTPPort).String()
}

// adminLink returns a sign-in link with all rights.
func adminLink(n *harness.Node) string { return strings.TrimSpace(n.Run("ui")) }

// linkWithRole returns a sign-in link that was asked for with a new token.
func linkWithRole(tb testing.TB, n *harness.Node, role wire.Role) (link string, token wire.NewToken) {
	tb.Helper()
	result := n.Try("token", "create", "-role", string(role), "-json", "visitor")
	harness.Must(tb, result.Err())
	token = decode[wire.NewToken](tb, result.Stdout)
	cmd := n.Command("ui")
	cmd.Env = append(cmd.Env, "NOMAD_TOKEN="+token.Secret)
	result = n.Exec(cmd)
	harness.Must(tb, result.Err())
	return strings.TrimSpace(result.Stdout), token
}

// job is a job file with one group, app, whose one task, main, runs a shell script.
type job struct {
	id, script string
	batch      bool
	count      int
	canaries   int
	memory     int
	// top and group are more HCL.
	top, group string
}

const idle = "exec sleep 600"

func (j job) String() string {
	kind, update := "service", fmt.Sprintf("update {\nmin_healthy_time = \"1ms\"\nmax_parallel = 9\ncanary = %d\n}", j.canaries)
	if j.batch {
		kind, update = "batch", ""
	}
	return fmt.Sprintf(`job %q {
  type = %q
  %s
  group "app" {
    count = %d
    %s
    %s
    ephemeral_disk { size = 10 }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      logs {
        max_files     = 1
        max_file_size = 1
      }
      resources { memory = %d }
    }
  }
}`, j.id, kind, j.top, j.count, update, j.group, j.script, max(j.memory, 32))
}

func (j job) submit(n *harness.Node) { n.RunJob(j.String(), "-detach") }
