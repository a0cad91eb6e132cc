package api

import (
	"math"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/internal/rig"
)

// scrape returns the metrics of a node that has a task and a condition, so that no family is missing.
func scrape(t *testing.T) (*testNode, string) {
	t.Helper()
	n := start(t, 1)[0]
	n.run(shellFile(`we"b`, "exec sleep 1000", parts{}))
	n.awaitAllocs("we%22b", 1, "running")
	// No disk is free enough for this, which a config file could not ask.
	strict := *n.agent.Config()
	strict.Health = new(*strict.Health)
	strict.Health.DiskFreePercent, strict.Health.DiskFreeMB = 100, math.MaxInt32
	_, err := n.agent.Reload(&strict)
	must(t, err)
	await(n.client, wire.StatusPath, func(s wire.Status) bool { return s.Node.Pressure == wire.Critical })
	return n, n.expect(http.StatusOK, "", http.MethodGet, "/v1/metrics?format=prometheus", nil).text
}

func TestMetrics(t *testing.T) {
	n, text := scrape(t)
	for _, line := range []string{
		`nomad_client_allocated_memory\{host="n1",.*\} 32`,
		`nomad_client_allocations_running\{.*\} 1`,
		`caravan_job_allocs\{.*status="running",.*job="we\\"b",task_group="g"\} 1`,
		`nomad_client_allocs_memory_allocated\{.*task="t"\} 3.3554432e\+07`,
		`caravan_node_condition\{.*code="disk-full",severity="critical"\} 1`,
		`caravan_problem\{.*code="disk-full",severity="critical",subject="node n1".*\} 1`,
		`nomad_client_allocs_restart\{.*task="t"\} 0`,
		`caravan_node_pressure\{.*\} 2`,
	} {
		if !regexp.MustCompile(`(?m)^` + line + `$`).MatchString(text) {
			t.Errorf("no line matches %s", line)
		}
	}
	equal(t, "there are gauges in JSON", len(get[nomad.MetricsSummary](n.client, "/v1/metrics").Gauges) > 0, true)
	n.expect(http.StatusInternalServerError, "is nearly full", http.MethodGet, "/v1/agent/health", nil)

	docs, err := os.ReadFile("../docs/metrics.md")
	must(t, err)
	for _, family := range regexp.MustCompile(`# TYPE (\S+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(string(docs), "`"+family[1]+"`") {
			t.Errorf("docs/metrics.md omits %s", family[1])
		}
	}
	rules, err := os.ReadFile("../examples/prometheus/alerts.yml")
	must(t, err)
	for _, name := range regexp.MustCompile(`\b(nomad|caravan)_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(text, "# TYPE "+name+" ") {
			t.Errorf("an alert rule reads %s, which is not served", name)
		}
	}
}

func TestPromtool(t *testing.T) {
	promtool := rig.NeedProgram(t, "promtool")
	_, text := scrape(t)
	for _, arguments := range []string{"check metrics", "check config --syntax-only prometheus.yml", "check rules alerts.yml", "test rules alerts_test.yml"} {
		command := exec.Command(promtool, strings.Fields(arguments)...)
		command.Dir, command.Stdin = "../examples/prometheus", strings.NewReader(text)
		if output, err := command.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", arguments, err, output)
		}
	}
}
