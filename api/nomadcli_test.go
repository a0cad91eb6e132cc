package api

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/internal/rig"
)

// stockCLI runs HashiCorp's nomad against one node's socket.
type stockCLI struct {
	t             *testing.T
	program, home string
	socket        string
}

// exits runs a command line, and checks its exit code and that its output matches each pattern.
func (n stockCLI) exits(code int, line string, patterns ...string) string {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, n.program, strings.Fields(line)...)
	command.Dir = n.home
	command.Env = []string{"HOME=" + n.home, "NOMAD_ADDR=unix://" + n.socket, "NOMAD_CLI_SHOW_HINTS=0", "CHECKPOINT_DISABLE=1"}
	output, _ := command.CombinedOutput()
	ok := command.ProcessState.ExitCode() == code
	for _, pattern := range patterns {
		ok = ok && regexp.MustCompile(pattern).Match(output)
	}
	if !ok || code == 0 && regexp.MustCompile(`(?i)\berror [a-z]|unexpected response|couldn't`).Match(output) {
		n.t.Errorf("nomad %s: %v, want exit %d and %q:\n%s", line, command.ProcessState, code, patterns, output)
	}
	return string(output)
}

func (n stockCLI) ok(line string, patterns ...string) string {
	n.t.Helper()
	return n.exits(0, line, patterns...)
}

func (n stockCLI) write(name, content string) {
	n.t.Helper()
	must(n.t, os.WriteFile(filepath.Join(n.home, name), []byte(content), 0o600))
}

func webFile(word, update string) string {
	return shellFile("web", "trap 'echo hup' HUP; echo "+word+"; cat local/greeting >&2; while :; do sleep 1000 & wait; done", parts{
		group: `count = 2
    update {
      min_healthy_time = "10ms"
      max_parallel     = 4
      ` + update + `
    }
    migrate { min_healthy_time = "10ms" }
    scaling {
      min = 1
      max = 5
      policy { cooldown = "1m" }
    }
    network {
      port "http" {}
    }
    service {
      name     = "web"
      provider = "nomad"
      port     = "http"
      tags     = ["blue"]
      check {
        name      = "listens"
        type      = "tcp"
        interval  = "1m"
        timeout   = "1s"
        on_update = "ignore"
      }
    }`,
		task: `template {
        destination = "local/greeting"
        data        = "from a template{{ if nomadVarExists \"nomad/jobs/web\" }}{{ end }}"
      }
      action "greet" {
        command = "/bin/echo"
        args    = ["action ran"]
      }`,
	})
}

func TestStockCLI(t *testing.T) {
	program := rig.NeedProgram(t, "nomad")
	for name, verbs := range map[string]func(stockCLI, []*testNode){
		"job": jobVerbs, "versions": versionVerbs, "alloc": allocVerbs, "deployment": deploymentVerbs,
		"children": childVerbs, "node": nodeVerbs, "var": variableVerbs, "elsewhere": verbsElsewhere, "volume": volumeVerbs,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if isolated(t) {
				nodes := start(t, 2)
				verbs(stockCLI{t, program, t.TempDir(), nodes[0].file(SocketName)}, nodes)
			}
		})
	}
}

// The CLI sends a job's own region and namespace with every request that it makes for the job.
func verbsElsewhere(n stockCLI, _ []*testNode) {
	n.write("far.hcl", shellFile("far", "exec sleep 1000", parts{
		job: "region = \"eu\"\nnamespace = \"team\"", group: `update { min_healthy_time = "10ms" }`,
	}))
	n.ok("namespace apply team")
	n.ok("job validate far.hcl", "validation successful")
	n.exits(1, "job plan far.hcl", "1 create", "region: has no effect")
	n.ok("job run far.hcl", "region: has no effect", "successful")
	n.ok("job status -region eu -namespace team far", "running")
	n.exits(1, "namespace delete team", "has non-terminal jobs")
	n.ok("job stop -region eu -namespace team far", "finished")
}

func jobVerbs(n stockCLI, nodes []*testNode) {
	n.write("web.hcl", webFile("one", ""))
	n.ok("job validate web.hcl", "validation successful")
	n.exits(1, "job plan web.hcl", `\+ Job: "web"`, "2 create", "forces create", "All tasks successfully allocated")
	n.ok("job run web.hcl", `Allocation ".*" created`, "successful")
	n.ok("job plan web.hcl", "2 ignore")
	n.exits(1, "job run -check-index 5 web.hcl", "Job not updated")
	n.ok("job status", `web +service +50 +running`)
	n.ok("job status -verbose -evals we", `g +0 +0 +2 +0 +0`, "job-register", "Latest Deployment")
	n.ok("job status -json web", `"Running": 2`)
	n.ok("status web", "Allocations")
	n.ok("job allocs web", "running")
	n.ok("job inspect web", `"Driver": "raw_exec"`)
	n.ok("job inspect -hcl web", `job "web" \{`)
	n.ok("job eval -force-reschedule -detach web", "Created eval")
	n.ok("job action -job web -group g -task t -i=false greet", "action ran")
	n.ok("job scale -detach web 3", "Evaluation ID")
	n.exits(1, "job scale web 9", "5")
	n.ok("job scaling-events web", `g +3 +2`)
	n.ok("scaling policy list", `true +horizontal`)
	n.ok("scaling policy info "+get[[]nomad.ScalingPolicyListStub](nodes[0].client, "/v1/scaling/policies")[0].ID[:8], `Max += 5`, "cooldown")
	nodes[0].awaitAllocs("web", 3, "running")
	n.ok("service list", `web +\[blue\]`)
	n.ok("service info -verbose web", `Address += 127.0.0.1:\d+`)
	n.exits(1, "service delete web x", "stop its alloc")

	n.write("big.hcl", strings.Replace(shellFile("big", "true", parts{job: `type = "batch"`}), "memory = 32", "memory = 900000", 1))
	n.exits(1, "job plan big.hcl", `Dimension "memory" exhausted on 2 nodes`)
	n.exits(2, "job run big.hcl", "failed to place", "waiting for additional capacity")
	n.ok("job status big", "Placement Failure", `"memory" exhausted`)
	n.ok("eval list -job big -status blocked", "queued-allocs")
	n.ok("eval list -per-page 1", "-page-token")
	n.ok("eval status "+get[[]nomad.Evaluation](nodes[0].client, "/v1/job/web/evaluations")[0].ID[:8], `TriggeredBy += job-register`)

	n.ok("job stop web", "complete")
	n.ok("job start -detach web")
	nodes[0].awaitAllocs("web", 3, "running")
	n.ok("job stop -purge -no-shutdown-delay web")
	n.exits(1, "job status web", "No job")
	n.ok("system gc")
	n.ok("system reconcile summaries")
}

func versionVerbs(n stockCLI, nodes []*testNode) {
	nodes[0].run(webFile("one", ""))
	nodes[0].awaitWebDeployed(0)
	n.write("web.hcl", webFile("two", ""))
	n.exits(1, "job plan web.hcl", `2 create/destroy update`, "forces create/destroy update")
	n.ok("job run -detach web.hcl", "Evaluation ID")
	nodes[0].awaitWebDeployed(1)
	n.ok("job tag apply -name first -version 0 -description good web", "tagged")
	n.ok("job tag apply -name second web", "tagged")
	n.ok("job history -p web", `Tag Name += first`, `echo one.* => .*echo two`)
	n.ok("job history -p -diff-tag first web", `echo one.* => .*echo two`)
	n.ok("job history -full -version 0 web", "echo one")
	n.ok("job revert -detach web first")
	nodes[0].awaitWebDeployed(2)
	n.ok("job inspect web", "echo one")
	n.ok("job tag unset -name first web", "removed")
	n.ok("job deployments web", "successful")
}

func allocVerbs(n stockCLI, nodes []*testNode) {
	nodes[0].run(webFile("one", ""))
	nodes[0].awaitWebDeployed(0)
	var id string
	for _, a := range nodes[0].awaitAllocs("web", 2, "running") {
		if a.NodeName == "n2" {
			id = a.ID[:8]
		}
		// A healthy task need not have said anything yet. This is the last of what it says.
		_, _, stderr := nodes[0].open(http.MethodGet, "/v1/client/fs/logs/"+a.ID+"?type=stderr&follow=true&plain=true", nil)
		_, err := io.ReadFull(stderr, make([]byte, len("from a template")))
		must(n.t, err)
	}
	n.ok("alloc status "+id, `Client Status += running`, `\*http +yes`, "Started", `/32 MiB`, "listens")
	n.ok("alloc status -verbose -stats "+id, "Memory Stats", "CPU Stats")
	n.ok("alloc status -json "+id, `"JobID": "web"`)
	n.ok("status "+id[:7], `Name += web.g`)
	n.ok("alloc checks "+id, `Name += +listens`)
	n.ok("alloc logs "+id, "^one\n$")
	n.ok("alloc logs -stderr -tail -c 8 "+id+" t", "^template$")
	n.ok("alloc logs -job web", "one")
	n.ok("alloc fs "+id+" t/local", "greeting")
	n.ok("alloc fs "+id+" t/local/greeting", "^from a template$")
	n.ok("alloc fs -tail -c 8 "+id+" t/local/greeting", "^template$")
	n.ok("alloc fs -stat "+id+" t/local/greeting", "text/plain")
	n.exits(1, "alloc fs "+id+" t/secrets/x", "secrets")
	n.ok("alloc exec -i=false -t=false "+id+" /bin/echo inside", "^inside\n$")
	n.exits(1, "alloc exec -i=false -t=false "+id+" /bin/false")
	n.ok("alloc signal -s SIGHUP " + id)
	n.ok("alloc restart " + id)
	n.ok("job restart -yes -on-error=fail web", "restarted successfully")
	n.ok("alloc stop "+id, "complete")
	n.ok("alloc status "+id, "Replacement Alloc ID")
	nodes[0].awaitAllocs("web", 2, "running")
	n.ok("job restart -yes -on-error=fail -reschedule web", "restarted successfully")
	n.exits(1, "alloc status ffffffff", "No allocation")
}

func deploymentVerbs(n stockCLI, nodes []*testNode) {
	canaryOf := func(word string) string {
		nodes[0].run(webFile(word, "canary = 1"))
		return await(nodes[0].client, "/v1/job/web/deployment", func(d *nomad.Deployment) bool {
			return d.Status == nomad.DeploymentStatusRunning && d.TaskGroups["g"].HealthyAllocs == 1
		}).ID[:8]
	}
	nodes[0].run(webFile("one", ""))
	nodes[0].awaitWebDeployed(0)
	id := canaryOf("two")
	n.ok("deployment list", id+" +web +1 +running")
	n.ok("deployment status -verbose "+id, "promotion", "Canaries")
	n.ok("deployment pause "+id, "paused")
	n.ok("deployment resume -detach "+id, "resumed")
	n.ok("deployment promote "+id, "successful")
	canaryOf("three")
	n.ok("job promote -detach web")
	nodes[0].awaitWebDeployed(2)
	n.ok("deployment fail -detach "+canaryOf("four"), "failed")
}

func childVerbs(n stockCLI, nodes []*testNode) {
	nodes[0].run(shellFile("work", "cat local/in; echo $NOMAD_META_who", parts{
		job: `type = "batch"
  parameterized { meta_required = ["who"] }`,
		task: `dispatch_payload { file = "in" }`,
	}))
	n.write("payload", "hello ")
	const dispatch = "job dispatch -meta who=world -idempotency-token once work payload"
	child := regexp.MustCompile(`work/dispatch-\S+`).FindString(n.ok(dispatch, "complete"))
	n.ok("alloc logs "+nodes[0].awaitAllocs(child, 1, "complete")[0].ID, "^hello world\n$")
	n.ok(strings.Replace(dispatch, "dispatch", "dispatch -detach", 1), child)
	n.ok("job status work", "Parameterized Job", `0 +0 +1`, child)
	n.ok("job status "+child, `Status += dead`)

	n.write("cron.hcl", shellFile("cron", "true", parts{job: `type = "batch"
  periodic { crons = ["0 0 29 2 *"] }`}))
	n.ok("job run cron.hcl", "next launch time")
	n.ok("job periodic force cron", "complete")
	n.ok("job status cron", "Next Periodic Launch", "cron/periodic-")

	n.write("sys.hcl", shellFile("sys", "exec sleep 1000", parts{job: `type = "system"
  constraint {
    attribute = "${node.unique.name}"
    value     = "n2"
  }
  update { min_healthy_time = "10ms" }`}))
	n.ok("job run sys.hcl")
	n.ok("job plan sys.hcl", "All tasks successfully allocated")
}

func nodeVerbs(n stockCLI, nodes []*testNode) {
	id := string(nodes[1].agent.ID())[:8]
	n.ok("node drain -enable -yes "+id, "Drain complete")
	n.ok("node eligibility -enable "+id, "eligible for scheduling")
	nodes[0].run(shellFile("web", "exec sleep 1000", parts{group: `count = 2
    update { min_healthy_time = "10ms" }
    migrate { min_healthy_time = "10ms" }`}))
	nodes[0].awaitWebDeployed(0)
	n.ok("node status -verbose -allocs -os", `n2 .* eligible +ready`)
	n.ok(`node status -filter Name=="n2" -quiet`, "^"+id+`\S+\n$`)
	n.ok("node status "+id, "Allocated Resources", `32 MiB/`, "Host Resource Utilization", "raw_exec")
	n.ok("node status -self -verbose -stats", `Name += n1`, "kernel.name", "Memory Stats")
	n.ok("node meta apply -node-id " + id + " rack=r7")
	n.ok("node meta read -node-id "+id, `rack += r7`)
	n.ok("node pool list", "default")
	n.ok("node pool info default", `Name += default`)
	n.ok("node pool nodes default", "n2")
	n.ok("node pool jobs default", "web")
	n.exits(1, "node pool delete default", "exists while")
	n.ok("node drain -enable -yes -deadline 1m -m why "+id, "Drain complete", "All allocations on node")
	n.ok("node drain -disable -yes "+id, "drain strategy unset")
	n.ok("server members", `n1.global .* alive +true`, `n2.global .* alive +false`)
	n.ok("agent-info", "node_id")
	n.exits(1, "acl policy list", "three roles")
	n.exits(1, "operator raft list-peers", "no Raft")
	equal(n.t, "n2 is eligible", get[wire.Status](nodes[1].client, wire.StatusPath).Node.Eligible, true)
}

func variableVerbs(n stockCLI, _ []*testNode) {
	n.ok("namespace apply -description shop prod", "Successfully applied")
	n.ok("namespace list", `prod +shop`)
	n.ok("namespace status prod", `Description += shop`)
	n.ok("namespace inspect prod", `"Name": "prod"`)
	n.exits(1, "namespace apply -quota q prod", "Quota")
	n.ok("var put -namespace prod app/db user=me", `"user": "me"`)
	n.exits(1, "var put -namespace prod app/db user=you", "(?i)conflict")
	n.ok("var put -namespace prod -force app/db user=you")
	n.ok("var get -namespace prod -item user app/db", "^you$")
	n.ok("var list -namespace * -out table app", `prod +app/db`)
	n.exits(1, "var get app/db", "not found")
	n.exits(1, "namespace delete prod", "still has variables")
	n.exits(1, "var purge -namespace prod -check-index 1 app/db", "(?i)conflict")
	n.ok("var purge -namespace prod app/db", "purged")
	n.ok("namespace delete prod", "deleted")
}
