package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	nomad "github.com/hashicorp/nomad/api"

	"caravan/internal/rig"
	"caravan/model"
)

// background runs a program until the test ends, and shows its output if the test has failed.
func background(t *testing.T, program string, args ...string) {
	t.Helper()
	var output bytes.Buffer
	command := exec.Command(rig.NeedProgram(t, program), args...)
	command.Dir, command.Stdout, command.Stderr = t.TempDir(), &output, &output
	command.Env, command.SysProcAttr = []string{"HOME=" + command.Dir}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		if t.Failed() {
			t.Logf("%s said:\n%s", program, &output)
		}
	})
}

// poll asks another program, which has no events to wait on and may not listen yet, until its answer is as wanted.
func poll(t *testing.T, address string, wanted func(body string) bool) {
	t.Helper()
	var last string
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		response, err := http.Get(address)
		if err != nil {
			last = err.Error()
			continue
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		last = string(body)
		if err == nil && wanted(last) {
			return
		}
	}
	t.Fatalf("%s still answers %s", address, last)
}

func holds(text string) func(string) bool {
	return func(body string) bool { return strings.Contains(body, text) }
}

// site returns an instance of the service site, at a server that answers with the instance's ID.
func site(t *testing.T, id string) model.ServiceInstance {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, id) }))
	t.Cleanup(server.Close)
	instance := instanceOf("site", id, model.CheckPassing, "traefik.enable=true", "traefik.http.routers.site.rule=PathPrefix(`/`)", "metrics")
	instance.Address, instance.Port = "127.0.0.1", server.Listener.Addr().(*net.TCPAddr).Port
	return instance
}

func TestTraefikFollowsConsulsCatalog(t *testing.T) {
	rig.Slow(t)
	rig.NeedProgram(t, "traefik")
	if !isolated(t) {
		return
	}
	n := start(t, 1, withConsul)[0]
	one, two := site(t, "one"), site(t, "two")
	n.offer("default", one, two)
	// With so long an interval, only a blocking query can bring the change.
	background(t, "traefik", "--global.checknewversion=false", "--entrypoints.web.address=127.0.0.1:8080", "--providers.providersthrottleduration=10ms",
		"--providers.consulcatalog.endpoint.address="+n.consul.Addr().String(), "--providers.consulcatalog.exposedbydefault=false",
		"--providers.consulcatalog.watch=true", "--providers.consulcatalog.refreshinterval=1h")
	const proxy = "http://127.0.0.1:8080"
	poll(t, proxy, holds("one"))
	poll(t, proxy, holds("two"))
	two.Checks = []model.CheckResult{{Name: "up", Status: model.CheckFailing}}
	n.offer("default", one, two)
	var answers string
	poll(t, proxy, func(body string) bool {
		answers += body
		return strings.HasSuffix(answers, strings.Repeat("one", 6))
	})
}

func TestPrometheusDiscoversConsulsServices(t *testing.T) {
	rig.Slow(t)
	program, err := os.ReadFile(rig.NeedProgram(t, "prometheus"))
	must(t, err)
	if !bytes.Contains(program, []byte("prometheus/discovery/consul.")) {
		rig.Missing(t, "a Prometheus that has consul_sd_configs, which Debian's lacks")
	}
	if !isolated(t) {
		return
	}
	n := start(t, 1, withConsul)[0]
	one := site(t, "one")
	n.offer("default", one, instanceOf("untagged", "other", model.CheckPassing))
	file := filepath.Join(t.TempDir(), "prometheus.yml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `scrape_configs:
- job_name: consul
  consul_sd_configs: [{server: %q, tags: [metrics], refresh_interval: 100ms}]
`, n.consul.Addr()), 0o600))
	background(t, "prometheus", "--config.file="+file, "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:9090")
	const targets = "http://127.0.0.1:9090/api/v1/targets"
	poll(t, targets, func(body string) bool {
		return !slices.ContainsFunc([]string{
			fmt.Sprintf(`"__address__":"127.0.0.1:%d"`, one.Port), `"__meta_consul_service":"site"`, `"__meta_consul_node":"far"`,
			`"__meta_consul_health":"passing"`, `"__meta_consul_metadata_rack":"r2"`, `,metrics,`,
		}, func(label string) bool { return !strings.Contains(body, label) }) && !strings.Contains(body, "untagged")
	})
	n.offer("default", site(t, "two"))
	poll(t, targets, func(body string) bool {
		return strings.Contains(body, `_id":"two"`) && !strings.Contains(body, `_id":"one"`)
	})
}

// Caravan and a real Consul are given the same node, services and keys, and must then say the same.
func TestConsulsAPIAgainstConsul(t *testing.T) {
	rig.Slow(t)
	program := rig.NeedProgram(t, "consul")
	if !isolated(t) {
		return
	}
	n := start(t, 1, withConsul)[0]
	ours, theirs := n.overConsul().with("X-Consul-Token", n.adminSecret()), n.overTCP("")
	theirs.base = "http://127.0.0.1:8500"
	n.run(shellFile("web", "exec sleep 1000", parts{group: `
		network {
		  port "http" { static = 8500 }
		  port "closed" { static = 8501 }
		}
		service {
		  name = "web"
		  port = "http"
		  tags = ["blue", "v1"]
		  meta { team = "shop" }
		  check {
		    name     = "up"
		    type     = "tcp"
		    interval = "1s"
		    timeout  = "1s"
		  }
		}
		service {
		  name = "db"
		  port = "closed"
		  check {
		    name     = "down"
		    type     = "tcp"
		    interval = "1s"
		    timeout  = "1s"
		  }
		}`}))
	n.awaitAllocs("web", 1, "running") // Consul's own port stands in for the service, once the node has granted it
	background(t, "consul", "agent", "-dev", "-log-level=warn", "-node=n1", "-bind=127.0.0.1", "-hcl=disable_update_check=true")
	poll(t, theirs.base+"/v1/health/state/passing", holds("serfHealth"))
	poll(t, ours.base+"/v1/health/service/web?passing", holds("web"))
	for _, s := range []struct {
		name, check, status string
		port                int
		tags                []string
		meta                map[string]string
	}{
		{"web", "up", "passing", 8500, []string{"blue", "v1"}, map[string]string{"team": "shop", "external-source": "nomad"}},
		{"db", "down", "critical", 8501, nil, map[string]string{"external-source": "nomad"}},
	} {
		theirs.expect(http.StatusOK, "", http.MethodPut, "/v1/agent/service/register", map[string]any{
			"ID": ours.healthIDs(s.name), "Name": s.name, "Address": "127.0.0.1", "Port": s.port, "Tags": s.tags, "Meta": s.meta,
			"Check": map[string]string{"Name": s.check, "TTL": "1h", "Status": s.status},
		})
		poll(t, theirs.base+"/v1/health/checks/"+s.name, holds(s.status))
	}
	for folder, items := range map[string]nomad.VariableItems{"shop": {"empty": "", "motto": "é\n"}, "shop/db": {"host": "pg1"}, "shopping": {"a": "b"}} {
		put[nomad.Variable](n.client, "/v1/var/consul/"+folder, nomad.Variable{Items: items})
		for name, value := range items {
			theirs.expect(http.StatusOK, "true", http.MethodPut, "/v1/kv/"+folder+"/"+name, value)
		}
	}

	dbWhere := func(filter string) string { return "health/service/db?filter=" + url.QueryEscape(filter) }
	notConsul := "?filter=" + url.QueryEscape(`Service != consul`) // Consul lists itself as a service
	for _, path := range []string{
		"catalog/datacenters", "catalog/nodes", "catalog/service/web", "catalog/service/db", "catalog/service/none", "catalog/service/web?tag=red",
		"catalog/node/n1" + notConsul, "catalog/node/none", "catalog/node-services/n1?filter=Service==web", "catalog/node-services/none",
		"health/service/web", "health/service/db", "health/service/db?passing", "health/service/WEB?tag=Blue", "health/checks/web",
		"health/node/n1?filter=Status==critical", "health/node/none", "health/state/critical", "health/state/warning", "agent/checks",
		"health/service/web?filter=Service.Meta.team==shop", "health/service/web?filter=Service.Meta.none!=1",
		"health/service/db?filter=Checks.Status==critical", "health/service/web?filter=Checks.Status==critical",
		dbWhere(`not Checks.Status == "critical"`), dbWhere(`Checks.Status != critical`), dbWhere(`Checks.Status == passing and Checks.Name == down`),
		dbWhere(`blue not in Checks.ServiceTags`), dbWhere(`Checks.ServiceTags is not empty or Checks.Name matches "^do"`),
		dbWhere(`Service.ID != "Checks.Name == x"`),
		"kv/shop/db/host", "kv/shop/empty", "kv/shop/motto?raw", "kv/shop", "kv/shop?recurse", "kv/shop/?recurse", "kv/none?recurse",
		"kv/?keys", "kv/shop?keys&separator=/", "kv/shop/?keys&separator=/", "kv/none?keys", "kv/",
	} {
		want, got := theirs.send(http.MethodGet, "/v1/"+path, nil), ours.send(http.MethodGet, "/v1/"+path, nil)
		equal(t, "the status of "+path, got.status, want.status)
		if diff := cmp.Diff(comparableJSON(want.text), comparableJSON(got.text)); diff != "" {
			t.Errorf("%s (-Consul +Caravan):\n%s", path, diff)
		}
		for _, name := range []string{"X-Consul-Index", "X-Consul-KnownLeader", "X-Consul-LastContact"} {
			if want.header.Get(name) != "" && got.header.Get(name) == "" {
				t.Errorf("%s has no header %s", path, name)
			}
		}
	}

	cli := func(c client, args string) string {
		command := exec.Command(program, strings.Fields(args)...)
		command.Env = []string{"CONSUL_HTTP_ADDR=" + c.base, "CONSUL_HTTP_TOKEN=" + c.header.Get("X-Consul-Token")}
		output, _ := command.CombinedOutput()
		return string(output)
	}
	for _, args := range []string{"catalog datacenters", "kv get shop/db/host", "kv get -recurse shop/", "kv get -keys shop/", "kv export", "kv get none"} {
		equal(t, "consul "+args, cli(ours, args), cli(theirs, args))
	}
	for args, want := range map[string]string{
		"catalog services -tags": "blue,v1", "catalog nodes -service=web": "n1", "members": "alive", "kv put a b": "does not implement",
		"watch -type=service -service=web": `"Port": 8500`,
	} {
		if got := cli(ours, args); !strings.Contains(got, want) {
			t.Errorf("consul %s printed %s", args, got)
		}
	}
}

// comparableJSON reads an answer, and blanks what cannot be the same: indexes, the node's ID, Consul's own meta, and the
// type of checks. An answer that is no JSON stays text.
func comparableJSON(text string) any {
	var value any
	if json.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	var blank func(any)
	blank = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				blank(item)
			}
		case map[string]any:
			delete(value, "consul-network-segment")
			_, isNode := value["Datacenter"]
			for name := range maps.Keys(value) {
				if name == "CreateIndex" || name == "ModifyIndex" || name == "Type" || name == "ID" && isNode {
					value[name] = nil
				}
				blank(value[name])
			}
		}
	}
	blank(value)
	return value
}
