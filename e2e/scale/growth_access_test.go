package scale

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

func accessFeatures() []feature {
	return []feature{
		{"identities", 20, 1, manyIdentities},
		{"shares", 100, 2, manyShares},
		{"patches", 10, 2, patchTogether},
		{"namespace-token", 100, 1, listWithToken},
		{"consul-instances", 20, 2, func(t *trial) { t.askConsul(t.size, 1) }},
		{"consul-services", 200, 2, func(t *trial) { t.askConsul(1, t.size) }},
		{"consul-keys", 200, 1, readConsulKeys},
	}
}

// over returns work that reads a path from a port of the first node, with a token.
func (t *trial) over(port uint16, token, path string) func() error {
	api, err := nomad.NewClient(&nomad.Config{Address: "http://" + netip.AddrPortFrom(t.node.Addr, port).String(), SecretID: token})
	harness.Must(t.b, err)
	return func() error {
		body, err := api.Raw().Response(path, nil)
		if err != nil {
			return err
		}
		defer body.Close()
		_, err = io.Copy(io.Discard, body)
		return err
	}
}

func (t *trial) newToken(flags ...string) string {
	token, err := harness.JSON[wire.NewToken](t.node, append([]string{"token", "create", "-role", "deploy", "ci"}, flags...)...)
	harness.Must(t.b, err)
	return token.Secret
}

// manyIdentities starts allocs that each need two tokens signed.
func manyIdentities(t *trial) {
	job := newJob("web", nomad.JobTypeService, harness.Idle, t.size)
	task := job.TaskGroups[0].Tasks[0]
	task.Identity = &nomad.WorkloadIdentity{Env: true}
	task.Identities = []*nomad.WorkloadIdentity{{Name: "cloud", Audience: []string{"cloud"}, File: true}}
	t.once("start-api", func() error {
		t.start(job)
		return nil
	})
	t.repeat("jwks-api", t.over(harness.HTTPPort, "", "/.well-known/jwks.json"))
	token := t.node.Tasks("web")[0].Getenv("NOMAD_TOKEN")
	t.repeat("use-api", t.over(harness.HTTPPort, token, "/v1/services"))
}

// manyShares has a task read variables that each have a share of their own.
func manyShares(t *trial) {
	t.each("share-api", func(i int) error {
		path := fmt.Sprint("shop/", i)
		_, err := t.api.Raw().Write(wire.Path(wire.SharePath, path)+"?job=web", nil, nil, nil)
		return cmp.Or(err, t.putVariable(path, nomad.VariableItems{"key": "value"}))
	})
	t.once("share-cli", t.command("var", "share", "-job", "other", "shop"))
	t.repeat("list-cli", t.command("var", "shares"))
	t.repeat("list-api", t.read(wire.SharesPath))
	t.render(1, 1, times(t.size, `{{ with nomadVar "shop/#" }}{{ .key }}{{ end }}`))
}

// patchTogether has many commands add an item to one variable, through both nodes.
func patchTogether(t *trial) {
	t.node.Run("var", "put", "wide", "first=1")
	t.each("cli", func(i int) error {
		return t.cluster.Nodes[i%2].Try("var", "patch", "wide", fmt.Sprintf("k%d=1", i)).Err()
	})
}

// listWithToken lists all namespaces with a token for one in ten of them. Each has a job and a variable.
func listWithToken(t *trial) {
	var flags []string
	for i := 0; i < t.size; i += 10 {
		flags = append(flags, "-namespace", fmt.Sprint("team-", i))
	}
	t.each("create-api", func(i int) error {
		name := fmt.Sprint("team-", i)
		if _, err := t.api.Namespaces().Register(&nomad.Namespace{Name: name}, nil); err != nil {
			return err
		}
		job := newJob("once", nomad.JobTypeBatch, "true", 1)
		job.Namespace = &name
		_, _, err := t.api.Variables().Create(&nomad.Variable{Path: "word", Items: nomad.VariableItems{"k": "v"}}, &nomad.WriteOptions{Namespace: name})
		return cmp.Or(err, t.api.register(job))
	})
	token := t.newToken(flags...)
	for _, list := range []string{"jobs", "allocations", "evaluations", "vars", "namespaces", "caravan/status"} {
		t.repeat(strings.TrimPrefix(list, "caravan/")+"-api", t.over(harness.HTTPPort, token, "/v1/"+list+"?namespace=*"))
	}
	t.repeat("jobs-cli", t.command("job", "status", "-address", t.node.URL(), "-token", token, "-namespace", "*"))
}

func (t *trial) serveConsul() {
	t.node.Stop()
	t.node.Consul = true
	t.node.Start()
	t.cluster.AwaitWhole()
}

// askConsul runs allocs that each have a number of services, and reads them as Traefik does.
func (t *trial) askConsul(allocs, services int) {
	t.serveConsul()
	job := newJob("web", nomad.JobTypeService, harness.Idle, allocs)
	for i := range services {
		job.TaskGroups[0].Services = append(job.TaskGroups[0].Services, &nomad.Service{Name: fmt.Sprint("s", i), Tags: []string{"traefik.enable=true"}})
	}
	t.start(job)
	t.repeat("services-api", t.over(harness.ConsulPort, "", "/v1/catalog/services"))
	t.repeat("checks-api", t.over(harness.ConsulPort, "", "/v1/health/state/any"))
	var reads []func() error
	for i := range services {
		reads = append(reads, t.over(harness.ConsulPort, "", fmt.Sprintf("/v1/health/service/s%d?passing", i)))
	}
	t.once("each-service-api", func() error {
		inParallel(t.b, services, func(i int) error { return reads[i]() })
		return nil
	})
}

func readConsulKeys(t *trial) {
	t.serveConsul()
	harness.Must(t.b, t.putVariables())
	token := t.newToken()
	t.repeat("one-api", t.over(harness.ConsulPort, token, "/v1/kv/0/key"))
	t.repeat("recurse-api", t.over(harness.ConsulPort, token, "/v1/kv/?recurse"))
}
