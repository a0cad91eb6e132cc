package agent_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"caravan/agent"
	"caravan/agent/agenttest"
	"caravan/agent/config"
	"caravan/agent/snapshot"
	"caravan/agent/steward"
	"caravan/cluster"
	"caravan/drivers"
	"caravan/drivers/docker"
	"caravan/drivers/plugin"
	"caravan/drivers/rawexec"
	"caravan/gc"
	"caravan/health"
	"caravan/model"
	"caravan/store"
)

// Each folder testdata/format-N holds what a release of that format stored, and expected.json, which is what that
// release read from it. They are never changed once released.
var record = flag.Bool("record-format", false, "write the folder of the present format under testdata")

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	if *record {
		recordFormat(t, filepath.Join("testdata", "format-"+strconv.Itoa(store.Format)))
	}
	for format := 1; format <= store.Format; format++ {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "format-"+strconv.Itoa(format)))); err != nil {
			t.Fatal(err)
		}
		cfg := config.Loopback(dir, 1, 1, nil)
		cfg.Drivers["docker"] = &docker.NodeConfig{Endpoint: "unix://" + filepath.Join(dir, "no-docker.sock")}
		a := must[*agent.Agent](t)(agent.Open(cfg, slog.New(slog.DiscardHandler)))
		var want, got any
		err := errors.Join(
			json.Unmarshal(must[[]byte](t)(os.ReadFile(filepath.Join(dir, "expected.json"))), &want),
			json.Unmarshal(dump(t, a), &got), a.Close())
		if err != nil || a.Store().Damage() != "" || a.Store().Unreadable() != 0 {
			t.Fatalf("format %d: %v; damage %q; %d records unreadable", format, err, a.Store().Damage(), a.Store().Unreadable())
		}
		requireAll(t, "format "+strconv.Itoa(format), want, got)

		fresh := agenttest.Start(t, 1, func(c *config.Config) { c.Cluster.KeyFile = cfg.Cluster.KeyFile })[0]
		restored := restore(t, fresh, must[[]byte](t)(os.ReadFile(filepath.Join(dir, "snapshot"))), snapshot.Options{})
		for _, name := range []string{"job web", "job report", "variable db", "token ci", "namespace staging"} {
			expectOutcome(t, restored, name, snapshot.Added)
		}
	}
}

// requireAll checks that every value in want is in got, which may have gained fields since.
func requireAll(t *testing.T, path string, want, got any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			requireAll(t, path+"/"+name, value, fields[name])
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			t.Errorf("%s has %d items, want %d", path, len(items), len(want))
			return
		}
		for i, value := range want {
			requireAll(t, path+"/"+strconv.Itoa(i), value, items[i])
		}
	default:
		if want != got {
			t.Errorf("%s is %v, want %v", path, got, want)
		}
	}
}

// dump returns all that a node holds, apart from what it says anew about itself at each start.
func dump(t *testing.T, a *agent.Agent) []byte {
	all := map[string]any{"id": a.ID()}
	a.Store().Read(func(v *store.View) {
		all["variables"], all["tokens"], all["namespaces"] = v.Variables(), v.Tokens(), v.Namespaces()
		all["roster"], all["control"] = v.Roster(), v.Node(a.ID()).Control
		for _, job := range v.Jobs() {
			allocs := map[model.AllocID][]store.Value{}
			for _, alloc := range v.Allocs(job.Key) {
				allocs[alloc.ID] = []store.Value{alloc.Placement, alloc.Report}
			}
			all["job "+job.Key.ID] = map[string]any{
				"current": job.Revision, "versions": v.Versions(job.Key), "stewardship": v.Stewardship(job.Key), "allocs": allocs,
				"ledger": v.Ledger(job.Key), "deployments": v.Deployments(job.Key), "evaluations": v.Evaluations(job.Key),
			}
		}
	})
	return must[[]byte](t)(json.Marshal(all))
}

// recordFormat runs a node that says nothing of this machine, and keeps what it stores.
func recordFormat(t *testing.T, dir string) {
	const id = "00000000-0000-4000-8000-000000000001"
	cfg, key, log := config.Loopback(t.TempDir(), 1, 1, nil), cluster.NewKey(), slog.New(slog.DiscardHandler)
	keyring := must[*cluster.Keyring](t)(cluster.ParseKeyring(key))
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Join(dir, "n1"), 0o755)); err != nil {
		t.Fatal(err)
	}
	open := func() *agent.Agent {
		return must[*agent.Agent](t)(agent.New(cfg, keyring, agent.Parts{
			ID: id, BootID: "boot", Disk: store.NewBolt(filepath.Join(dir, "n1", "state.db")), Now: time.Now,
			Network: must[*cluster.TLSNetwork](t)(cluster.Listen(netip.MustParseAddrPort("127.0.0.1:0"), nil)),
			Drivers: map[model.DriverName]drivers.Driver{model.RawExec: plugin.NewHost(plugin.Config{
				Name: model.RawExec, Dir: filepath.Join(cfg.DataDir, "plugin"), Options: rawexec.Options{Node: id}, Log: log,
			})},
			Describe: func(_ *config.Config, node *model.Node) error {
				node.Attributes, node.Total = map[string]string{}, model.Resources{CPU: 1000, MemoryMB: 1000, DiskMB: 1000}
				node.HostNetworks = map[string]netip.Addr{model.DefaultHostNetwork: netip.MustParseAddr("192.0.2.1")}
				return nil
			},
			Sample: func() health.Sample { return health.Sample{} }, DiskUse: func() gc.Disk { return gc.Disk{} },
			PortFree: func(netip.AddrPort) bool { return true },
		}, log))
	}
	a := open()
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- a.Run(ctx) }()
	populate(t, a)
	saved := save(t, a)
	stop()
	err := errors.Join(<-stopped, a.Discard(t.Context()))
	for name, data := range map[string][]byte{
		"cluster.key": []byte(key + "\n"), "n1/node-id": []byte(id + "\nsecret\n"), "snapshot": saved, "expected.json": dump(t, open()),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// populate makes a record of every kind.
func populate(t *testing.T, a *agent.Agent) {
	const web = `update { min_healthy_time = "1ms" }
  meta { version = "%d" }
  constraint {
    attribute = "${node.datacenter}"
    value     = "dc1"
  }`
	for version := range 2 {
		job := compile(t, "web", fmt.Sprintf(web, version), "exec sleep 777")
		submit(t, a, job)
		await(t, a, "a stable version", func(v *store.View) bool { return v.Job(job.Key).Stable })
	}
	parent := compile(t, "report", "type = \"batch\"\nparameterized {}", "true")
	submit(t, a, parent)
	dispatch := steward.Request{Job: parent.Key, Dispatch: &steward.Dispatch{Payload: []byte("input"), IdempotencyToken: "once"}}
	awaitStatus(t, a, must[steward.Receipt](t)(a.Jobs().Do(t.Context(), dispatch)).Job, model.AllocComplete)
	err := a.Write(t.Context(), func(tx *store.Tx) error {
		tx.PutAsked(&model.Variable{Key: model.VariableKey{Namespace: "default", Path: "db"}, Items: map[string]string{"password": "pâté"}})
		tx.PutAsked(&model.Token{ID: model.NewID[model.TokenID](), Name: "ci", Hash: sha256.Sum256([]byte("secret")), Role: model.Deploy})
		tx.PutAsked(&model.Namespace{Name: "staging", Description: "for trying things"})
		return nil
	})
	if err = errors.Join(err, a.SetMeta(t.Context(), a.ID(), map[string]*string{"rack": new("3")})); err != nil {
		t.Fatal(err)
	}
}
