package api

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/config"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

func withConsul(c *config.Config) { c.Ports.Consul = new(uint16(0)) }

// overConsul returns a client of the port of Consul's API.
func (n *testNode) overConsul() client {
	c := n.overTCP("")
	c.base = "http://" + n.consul.Addr().String()
	return c
}

// offer stores a running alloc with these services on the node far, or gives it new ones. Its job has no current
// version, so no steward acts on it.
func (n *testNode) offer(namespace string, services ...model.ServiceInstance) {
	node := &model.Node{ID: "far", Name: "far", Datacenter: "dc2", Meta: map[string]string{"rack": "r2", "proxy": "http://u:hunter2@proxy"}}
	node.Phase = model.Restarting // or it would be given up within seconds, since it never answers
	job := &model.Job{Key: model.JobKey{Namespace: namespace, ID: "far"}, Revision: model.RevisionID(namespace), Groups: []*model.Group{{Name: "g"}}}
	id := model.AllocID(namespace)
	n.store.Write(func(tx *store.Tx) {
		if tx.Node(node.ID) == nil {
			tx.Put(node)
		}
		if tx.Alloc(id) == nil {
			tx.Put(job)
			tx.Put(&model.Placement{ID: id, Job: job.Key, Revision: job.Revision, Group: "g", Node: node.ID})
		}
		tx.Put(&model.Report{Alloc: id, Job: job.Key, Node: node.ID, Services: services})
	})
}

func instanceOf(name, id string, status model.CheckStatus, tags ...string) model.ServiceInstance {
	return model.ServiceInstance{
		ID: id, Name: name, Provider: "consul", Address: "192.0.2.1", Port: 80, Tags: tags,
		Checks: []model.CheckResult{{Name: "up", Status: status, Output: "hunter2"}},
	}
}

type consulEntry struct{ Service struct{ ID string } }

func (c client) healthIDs(query string) string {
	c.tb.Helper()
	var ids []string
	for _, entry := range get[[]consulEntry](c, "/v1/health/service/"+query) {
		ids = append(ids, entry.Service.ID)
	}
	return strings.Join(ids, " ")
}

func TestConsulsAPIIsOffByDefault(t *testing.T) {
	equal(t, "the listener", start(t, 1)[0].consul, nil)
}

func TestConsulsCatalog(t *testing.T) {
	n := start(t, 1, withConsul)[0]
	c := n.overConsul()
	n.offer("default", instanceOf("web", "a", model.CheckPassing, "blue", "v1"), instanceOf("web", "b", model.CheckWarning, "blue"),
		instanceOf("web", "c", model.CheckPending), instanceOf("web", "d", model.CheckFailing))
	n.offer("team", instanceOf("web", "e", model.CheckPassing), instanceOf("shop", "f", model.CheckPassing))
	for query, want := range map[string]string{
		"web": "a b c d", "WEB?passing": "a", "web?passing=false&stale&cached": "a b c d", "web?tag=blue": "a b", "web?tag=blue&tag=v1": "a",
		"web?dc=dc2": "a b c d", "web?dc=dc1": "", "web?node-meta=rack:r2": "a b c d", "web?node-meta=rack:r1": "", "nothing": "",
		"web?ns=team": "e", "shop": "f", "shop?ns=default": "",
		"web?filter=" + url.QueryEscape(`"v1" in Service.Tags and Node.Meta.rack == r2`): "a",
		"web?filter=" + url.QueryEscape(`Checks.Status == critical`):                     "c d",
		"web?filter=" + url.QueryEscape(`Service.Meta.absent == 1`):                      "",
	} {
		equal(t, query, c.healthIDs(query), want)
	}
	c.expect(http.StatusOK, `{"web":["blue","v1"]}`, http.MethodGet, "/v1/catalog/services?filter="+url.QueryEscape(`blue in ServiceTags`), nil)
	c.expect(http.StatusOK, `["dc1","dc2"]`, http.MethodGet, "/v1/catalog/datacenters", nil)
	equal(t, "critical checks", len(get[[]struct{}](c, "/v1/health/state/critical")), 2)
	equal(t, "the nearest node", get[[]struct{ Node string }](c, "/v1/catalog/nodes?near=_agent")[0].Node, "n1")
	if text := c.send(http.MethodGet, "/v1/health/service/web", nil).text; strings.Contains(text, "hunter2") {
		t.Errorf("a caller without a token saw %s", text)
	}
	// A token that was meant for a real Consul is left in many a proxy's config.
	c.with("X-Consul-Token", "old").expect(http.StatusOK, "web", http.MethodGet, "/v1/catalog/services", nil)

	for path, complaint := range map[string]string{
		"health/service/web?dc=mars": "No path to datacenter", "health/service/web?filter=Foo==1": "does not fit",
		"health/service/web?index=x": "whole number", "health/service/web?passing=x": "true or false", "health/state/fine": "no state",
	} {
		c.expect(http.StatusBadRequest, complaint, http.MethodGet, "/v1/"+path, nil)
	}
	for _, request := range []string{"PUT agent/service/register", "PUT kv/a", "DELETE kv/a", "GET session/list", "GET jobs", "GET catalog/nodes?peer=p"} {
		method, path, _ := strings.Cut(request, " ")
		c.with("X-Nomad-Token", n.adminSecret()).expect(http.StatusNotImplemented, "does not implement", method, "/v1/"+path, nil)
	}

	n.store.SetLiveness("far", model.Unreachable, time.Now())
	equal(t, "instances on a node that cannot be reached", c.healthIDs("web"), "")
	c.expect(http.StatusOK, `"CheckID":"serfHealth"`, http.MethodGet, "/v1/health/state/critical", nil)
}

// block reads a path, and then asks for what follows that answer.
func (c client) block(path string) <-chan reply {
	c.tb.Helper()
	index := c.send(http.MethodGet, path, nil).header.Get("X-Consul-Index")
	answer := make(chan reply, 1)
	go func() { answer <- c.send(http.MethodGet, path+"?index="+index, nil) }()
	return answer
}

func TestConsulsBlockingQueries(t *testing.T) {
	n := start(t, 1, withConsul)[0]
	c := n.overConsul()
	n.offer("default", instanceOf("web", "a", model.CheckPassing))
	const path = "/v1/health/service/web"
	index := c.send(http.MethodGet, path, nil).header.Get("X-Consul-Index")
	began := time.Now()
	if later := c.send(http.MethodGet, path+"?wait=50ms&index="+index, nil); later.header.Get("X-Consul-Index") == index {
		equal(t, "a query that saw no change has waited", time.Since(began) >= 50*time.Millisecond, true)
	}
	answer := c.block(path)
	n.offer("default", instanceOf("web", "a", model.CheckFailing))
	equal(t, "the answer tells of the failure", strings.Contains((<-answer).text, "critical"), true)
	answer = c.block(path)
	n.offer("default")
	equal(t, "the answer once the last instance has gone", (<-answer).text, "[]")
}

func TestConsulsKeys(t *testing.T) {
	n := start(t, 1, withConsul)[0]
	for path, value := range map[string]string{"consul/shop": "open", "consul/shop?namespace=team": "team's", "consulate": "no", "db": "no"} {
		put[nomad.Variable](n.client, "/v1/var/"+path, nomad.Variable{Items: nomad.VariableItems{"word": value}})
	}
	anonymous := n.overConsul()
	as := func(request wire.TokenRequest) client {
		return anonymous.with("X-Consul-Token", n.token(request).Secret)
	}
	const word = "/v1/kv/shop/word?raw"
	anonymous.expect(http.StatusForbidden, "CONSUL_HTTP_TOKEN", http.MethodGet, word, nil)
	anonymous.expect(http.StatusForbidden, "not known", http.MethodGet, word+"&token=wrong", nil)
	anonymous.expect(http.StatusOK, "open", http.MethodGet, word+"&token="+n.adminSecret(), nil)
	as(wire.TokenRequest{Role: wire.ReadOnly}).expect(http.StatusForbidden, "deploy role", http.MethodGet, "/v1/kv/?keys", nil)

	scoped := as(wire.TokenRequest{Role: wire.Deploy, Namespaces: []string{"team"}})
	scoped.expect(http.StatusOK, "team's", http.MethodGet, word, nil)
	scoped.expect(http.StatusForbidden, "only for", http.MethodGet, word+"&ns=default", nil)
	scoped.expect(http.StatusNotFound, "", http.MethodGet, word+"&ns=*", nil)

	task := anonymous.with("X-Consul-Token", taskClient(n).header.Get("X-Nomad-Token"))
	task.expect(http.StatusOK, `["shop/word"]`, http.MethodGet, "/v1/kv/?keys", nil)
	task.expect(http.StatusNotFound, "", http.MethodGet, "/v1/kv/..%2Fdb/word", nil)
	task.expect(http.StatusForbidden, "own variables", http.MethodGet, word+"&ns=team", nil)
	created := task.block("/v1/kv/new")
	put[nomad.Variable](n.client, "/v1/var/consul", `{"Items": {"new": "1"}}`)
	equal(t, "the status once the key is there", (<-created).status, http.StatusOK)
	ended := task.block("/v1/kv/new")
	n.stop("agent")
	equal(t, "the status of a query whose token has ended", (<-ended).status, http.StatusForbidden)
}

// BenchmarkConsulChange times a check's new result, from its write on one node to a blocked query's answer on another.
func BenchmarkConsulChange(b *testing.B) {
	for _, count := range []int{1, 200} {
		b.Run(fmt.Sprint(count, " instances"), func(b *testing.B) {
			nodes := start(b, 2, withConsul)
			c := nodes[1].overConsul()
			services := make([]model.ServiceInstance, count)
			for i := range services {
				services[i] = instanceOf("web", fmt.Sprint(i), model.CheckPassing)
			}
			var took []time.Duration
			for b.Loop() {
				mark := fmt.Sprintf("mark%d.", len(took))
				services = slices.Clone(services)
				services[0].Checks = []model.CheckResult{{Name: mark, Status: model.CheckPassing}}
				answer := c.block("/v1/health/service/web")
				time.Sleep(10 * time.Millisecond) // for the query to block, and the peers' link to fall idle
				began := time.Now()
				nodes[0].offer("default", services...)
				for r := <-answer; !strings.Contains(r.text, mark); {
					r = c.send(http.MethodGet, "/v1/health/service/web?index="+r.header.Get("X-Consul-Index"), nil)
				}
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}
