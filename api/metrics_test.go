package api

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/health"
	"caravan/internal/rig"
	"caravan/model"
	"caravan/store"
)

// scrape returns the metrics of a node that has a task and a condition, so that no family is missing.
func scrape(t *testing.T) (*testNode, string) {
	t.Helper()
	n := start(t, 1)[0]
	n.run(shellFile(`we"b`, "exec sleep 1000", parts{}))
	n.awaitAllocs("we%22b", 1, "running")
	// Without cgroups the node has a condition of its own to raise, which would displace the one put here.
	must(t, n.store.Until(t.Context(), func(v *store.View) bool {
		node := v.Node(n.agent.ID())
		return node.Attributes["driver.raw_exec.limits"] != "none" ||
			slices.ContainsFunc(node.Health.Conditions, func(c model.Condition) bool { return c.Code == health.LimitsOff })
	}, store.KindHealth.Topic()))
	n.store.Write(func(tx *store.Tx) {
		tx.Put(&model.NodeHealth{Node: n.agent.ID(), Pressure: model.Critical, Conditions: []model.Condition{
			{Code: health.DiskFull, Severity: model.Critical, Cause: "the disk is full"},
		}})
	})
	return n, n.expect(http.StatusOK, "", http.MethodGet, "/v1/metrics?format=prometheus", nil).text
}

func TestMetrics(t *testing.T) {
	n, text := scrape(t)
	for _, line := range []string{
		`nomad_client_allocated_memory\{host="n1",.*\} 32`,
		`nomad_client_allocations_running\{.*\} 1`,
		`caravan_job_allocs\{.*status="running",.*job="we\\"b",task_group="g"\} 1`,
		`nomad_client_allocs_memory_allocated\{.*task="t"\} 33554432`,
		`caravan_node_condition\{.*code="disk-full",severity="critical"\} 1`,
		`caravan_node_pressure\{.*\} 2`,
	} {
		if !regexp.MustCompile(`(?m)^` + line + `$`).MatchString(text) {
			t.Errorf("no line matches %s", line)
		}
	}
	equal(t, "there are gauges in JSON", len(get[nomad.MetricsSummary](n.client, "/v1/metrics").Gauges) > 0, true)
	n.expect(http.StatusInternalServerError, "the disk is full", http.MethodGet, "/v1/agent/health", nil)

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
