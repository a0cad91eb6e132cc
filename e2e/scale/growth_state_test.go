package scale

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/miekg/dns"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

func stateFeatures() []feature {
	return []feature{
		{"variables", 500, 2, manyVariables},
		{"variable-items", 400, 2, wideVariable},
		{"dns-instances", 20, 2, func(t *trial) { t.resolve(t.size, 1) }},
		{"dns-services", 200, 2, func(t *trial) { t.resolve(1, t.size) }},
		{"dispatch-tokens", 1000, 1, queueWithTokens},
		{"snapshot", 200, 1, saveAndRestore},
	}
}

func (t *trial) putVariable(path string, items nomad.VariableItems) error {
	_, _, err := t.api.Variables().Create(&nomad.Variable{Path: path, Items: items}, nil)
	return err
}

// putVariables stores consul/0, consul/1 and so on, which any task may read.
func (t *trial) putVariables() error {
	inParallel(t.b, t.size, func(i int) error { return t.putVariable(fmt.Sprint("consul/", i), nomad.VariableItems{"key": "value"}) })
	return nil
}

func manyVariables(t *trial) {
	t.once("put-api", t.putVariables)
	t.repeat("list-cli", t.command("var", "list"))
	t.repeat("list-api", t.read("/v1/vars"))
	t.once("pages-api", func() error {
		for page := (&nomad.QueryOptions{PerPage: 50}); ; {
			_, meta, err := t.api.Variables().List(page)
			if err != nil || meta.NextToken == "" {
				return err
			}
			page.NextToken = meta.NextToken
		}
	})
}

func wideVariable(t *trial) {
	items, put := nomad.VariableItems{}, []string{"var", "put", "-force", "wide"}
	for i := range t.size {
		key := fmt.Sprint("k", i)
		items[key], put = "new", append(put, key+"=old")
	}
	t.repeat("put-cli", t.command(put...))
	t.once("put-api", func() error { return t.putVariable("wide", items) })
	t.repeat("get-cli", t.command("var", "get", "-out", "hcl", "wide"))
	t.repeat("get-api", t.read("/v1/var/wide"))
}

// queueWithTokens dispatches work that no node can take, so that each token is looked for among all before it.
func queueWithTokens(t *trial) {
	job := newJob("work", nomad.JobTypeBatch, harness.Idle, 1)
	job.ParameterizedJob, job.Datacenters = new(nomad.ParameterizedJobConfig), []string{"elsewhere"}
	harness.Must(t.b, t.api.register(job))
	t.once("api", func() error {
		inParallel(t.b, t.size, func(i int) error {
			_, _, err := t.api.Jobs().Dispatch("work", nil, nil, "", &nomad.WriteOptions{IdempotencyToken: fmt.Sprint(i)})
			return err
		})
		return nil
	})
}

// resolve runs allocs that each have a number of services, and looks them up.
func (t *trial) resolve(allocs, services int) {
	job := newJob("web", nomad.JobTypeService, harness.Idle, allocs)
	group := job.TaskGroups[0]
	group.Networks = []*nomad.NetworkResource{{DynamicPorts: []nomad.Port{{Label: "http"}}}}
	for i := range services {
		group.Services = append(group.Services, &nomad.Service{Name: fmt.Sprint("s", i), PortLabel: "http"})
	}
	harness.Must(t.b, t.api.register(job))
	t.api.await("web", allocs, 0)

	conn, err := dns.Dial("tcp", netip.AddrPortFrom(t.node.Addr, harness.DNSPort).String())
	harness.Must(t.b, err)
	defer conn.Close()
	t.repeat("dns", func() error {
		answer, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion("s0.service.consul.", dns.TypeSRV), conn)
		if err != nil {
			return err
		}
		return harness.Equal(len(answer.Answer), allocs)
	})
	t.repeat("info-cli", t.command("service", "info", "s0"))
	t.repeat("info-api", t.read("/v1/service/s0"))
	t.repeat("list-cli", t.command("service", "list"))
	t.repeat("list-api", t.read("/v1/services"))
}

// saveAndRestore takes a snapshot of as many jobs as variables into new clusters with the same key.
func saveAndRestore(t *trial) {
	harness.Must(t.b, t.putVariables())
	inParallel(t.b, t.size, func(i int) error {
		return t.api.register(newJob(fmt.Sprint("job-", i), nomad.JobTypeService, harness.Idle, 0))
	})
	file := filepath.Join(t.cluster.Dir, "snapshot")
	t.once("save-cli", t.command("snapshot", "save", file))
	t.repeat("save-api", t.read(wire.SnapshotPath))
	snapshot, err := os.ReadFile(file)
	harness.Must(t.b, err)

	alone := func() *harness.Node {
		n := t.cluster.Add()
		n.Join = nil
		n.Start()
		return n
	}
	first, second := alone(), alone()
	t.once("restore-api", func() error {
		_, err := first.API().Raw().Write(wire.SnapshotPath, bytes.NewReader(snapshot), nil, nil)
		return err
	})
	t.once("restore-cli", func() error { return second.Try("snapshot", "restore", file).Err() })
}
