package workloads_test

import (
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func TestPrometheusScrapesTheAgent(t *testing.T) {
	t.Parallel()
	program := rig.NeedProgram(t, "prometheus")
	s := plainSite(t, 1).start()
	s.launch(job{name: "app", tasks: []task{{script: idle}}}, "running")

	// The example's files, aimed at this test's agent and in more of a hurry.
	adapt := strings.NewReplacer("127.0.0.1:4646", netip.AddrPortFrom(s.Addr, harness.HTTPPort).String(), "scrape_interval: 15s", "scrape_interval: 1s")
	for _, name := range []string{"prometheus.yml", "alerts.yml"} {
		text, err := os.ReadFile(filepath.Join(harness.Root(t), "examples", "prometheus", name))
		s.must(err)
		s.cluster.Write(name, adapt.Replace(string(text)))
	}
	s.cluster.Write("caravan.token", s.Run("token", "create", "-t", "{{ .Secret }}", "prometheus"))

	address := netip.AddrPortFrom(s.Addr, 19090).String()
	server := exec.Command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=series", "--web.listen-address="+address)
	server.Dir = s.cluster.Dir
	s.must(server.Start())
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	query := `caravan_job_allocs{exported_job="app", status="running"} == 1 and on (instance) up == 1`
	s.awaitPage(address+"/api/v1/query?query="+url.QueryEscape(query), `"host":"n1"`)
}
