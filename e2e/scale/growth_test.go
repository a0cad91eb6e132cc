package scale

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/miekg/dns"

	"caravan/e2e/harness"
)

// BenchmarkGrowth times each feature on an input of the usual size, and on one ten times that. No cost should grow
// more than tenfold.
func BenchmarkGrowth(b *testing.B) {
	for _, feature := range []struct {
		name  string
		usual int
		time  func(*testing.B, *harness.Cluster, int) time.Duration
	}{
		{"plan-groups", 20, planGroups}, {"plan-allocs", 2000, planAllocs}, {"drain", 50, drain},
		{"variables", 500, listVariables}, {"dns", 20, resolve}, {"snapshot", 200, saveAndRestore},
	} {
		b.Run(feature.name, func(b *testing.B) {
			usual := feature.time(b, roomyCluster(b, 2), sized(feature.usual))
			large := feature.time(b, roomyCluster(b, 2), 10*sized(feature.usual))
			report(b, ms(usual), "usual-ms")
			report(b, ms(large), "tenfold-ms")
		})
	}
}

// planGroups parses, compares and plans an edit of each group in a job file.
func planGroups(b *testing.B, c *harness.Cluster, groups int) time.Duration {
	b.Helper()
	file := func(script string) string {
		var text strings.Builder
		for i := range groups {
			fmt.Fprintf(&text, "group \"g%d\" {\n%s\n}\n", i, harness.Task("t", script, ""))
		}
		return "job \"wide\" {\n" + text.String() + "}"
	}
	n := c.Nodes[0]
	n.RunJob(file(harness.Idle), "-detach")
	return medianOf(3, func() { mustPlan(b, n, file("true; "+harness.Idle)) })
}

func planAllocs(b *testing.B, c *harness.Cluster, count int) time.Duration {
	b.Helper()
	return medianOf(3, func() { mustPlan(b, c.Nodes[0], harness.Job{ID: "tall", Count: count}.String()) })
}

func mustPlan(b *testing.B, n *harness.Node, file string) {
	b.Helper()
	const hasChanges = 1
	if result := n.TryJob("plan", file); result.Code != hasChanges || result.Stderr != "" {
		b.Fatal(result)
	}
}

func drain(b *testing.B, c *harness.Cluster, count int) time.Duration {
	b.Helper()
	n := c.Nodes[0]
	api := connect(b, n)
	job := newJob("web", nomad.JobTypeService, harness.Idle, count)
	job.TaskGroups[0].Migrate = &nomad.MigrateStrategy{MaxParallel: new(5), MinHealthyTime: new(time.Millisecond)}
	harness.Must(b, api.register(job))
	api.await("web", count, 0)
	return timed(func() { n.Run("node", "drain", "-enable", "-yes", n.ID()) })
}

func putVariables(b *testing.B, api client, count int) {
	b.Helper()
	inParallel(b, count, func(i int) error {
		_, _, err := api.Variables().Create(&nomad.Variable{Path: fmt.Sprint("app/", i), Items: nomad.VariableItems{"key": "value"}}, nil)
		return err
	})
}

// listVariables stores variables, and lists them.
func listVariables(b *testing.B, c *harness.Cluster, count int) time.Duration {
	b.Helper()
	return timed(func() {
		putVariables(b, connect(b, c.Nodes[0]), count)
		c.Nodes[0].Run("var", "list")
	})
}

// resolve asks for all the instances of a service.
func resolve(b *testing.B, c *harness.Cluster, count int) time.Duration {
	b.Helper()
	n := c.Nodes[0]
	api := connect(b, n)
	job := newJob("web", nomad.JobTypeService, harness.Idle, count)
	job.TaskGroups[0].Networks = []*nomad.NetworkResource{{DynamicPorts: []nomad.Port{{Label: "http"}}}}
	job.TaskGroups[0].Services = []*nomad.Service{{Name: "web", PortLabel: "http"}}
	harness.Must(b, api.register(job))
	api.await("web", count, 0)
	question := new(dns.Msg).SetQuestion("web.service.consul.", dns.TypeSRV)
	return medianOf(51, func() {
		answer, _, err := (&dns.Client{Net: "tcp"}).Exchange(question, netip.AddrPortFrom(n.Addr, harness.DNSPort).String())
		if harness.Must(b, err); len(answer.Answer) == 0 {
			b.Fatal(answer)
		}
	})
}

// saveAndRestore takes a snapshot of as many jobs as variables into a new cluster with the same key.
func saveAndRestore(b *testing.B, c *harness.Cluster, count int) time.Duration {
	b.Helper()
	api := connect(b, c.Nodes[0])
	putVariables(b, api, count)
	inParallel(b, count, func(i int) error {
		return api.register(newJob(fmt.Sprint("job-", i), nomad.JobTypeService, harness.Idle, 0))
	})
	fresh := c.Add()
	fresh.Join = nil
	fresh.Start()
	file := filepath.Join(c.Dir, "snapshot")
	return timed(func() {
		c.Nodes[0].Run("snapshot", "save", file)
		fresh.Run("snapshot", "restore", file)
	})
}
