package isolated

import (
	"context"
	"strings"
	"testing"

	"caravan/drivers"
	"caravan/drivers/bridge"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/internal/rig"
	"caravan/internal/servicedns"
	"caravan/model"
)

// shareCatalog gives the plugin a service named db in each of two namespaces.
func (n *node) shareCatalog() {
	catalog := servicedns.Update{Whole: true, Allocs: map[model.AllocID][]servicedns.Instance{
		"a": {{Service: "db", Namespace: model.DefaultNamespace, Address: "192.0.2.1", Healthy: true}},
		"b": {{Service: "db", Namespace: "staging", Address: "192.0.2.2", Healthy: true}},
	}}
	go n.Host.ShareCatalog(n.tb.Context(), func(ctx context.Context, send func(servicedns.Update) error) error { //nolint:errcheck // It ends with the test.
		err := send(catalog)
		<-ctx.Done()
		return err
	})
}

func (n *node) inNetwork(task *drivertest.Task, mode model.NetworkMode) {
	networks := bridge.New(n.tb.TempDir())
	sandbox, err := networks.CreateSandbox(n.tb.Context(), drivers.SandboxSpec{Alloc: task.Spec.ID.Alloc, Mode: mode})
	must(n.tb, err)
	n.tb.Cleanup(func() { must(n.tb, networks.DestroySandbox(context.Background(), task.Spec.ID.Alloc)) })
	task.Spec.Sandbox = &sandbox
}

func TestLookupsOfServiceNames(t *testing.T) {
	rig.NeedProgram(t, "getent")
	n := newNode(t, Options{})
	n.shareCatalog()
	tasks := map[*drivertest.Task]string{}
	for namespace, address := range map[string]string{model.DefaultNamespace: "192.0.2.1", "staging": "192.0.2.2"} {
		onHost, bridged := n.task(drivertest.Idle), n.task(drivertest.Idle)
		n.inNetwork(bridged, model.BridgeNetworking)
		for _, task := range []*drivertest.Task{onHost, bridged} {
			task.Spec.Job.Namespace, tasks[task] = namespace, address
			task.Start()
		}
	}
	check := func(when string) {
		t.Helper()
		for task, address := range tasks {
			drivertest.Equal(t, when, n.inside(task, "getent hosts db.service.consul"), address+" db.service.consul")
		}
	}
	check("at first")
	n.Restart()
	n.shareCatalog()
	check("after the plugin died")

	options := n.Plugin.Options.(Options)
	options.Settings.DeniedUIDs = "12345"
	n.Plugin.Options = options
	n.StopAgent()
	n.StartAgent()
	n.shareCatalog()
	check("after an upgrade")
}

func TestLookupsFollowTheDNSBlock(t *testing.T) {
	n := newNode(t, Options{})
	task := n.task("cat /etc/resolv.conf")
	task.Spec.DNS = &model.DNS{Servers: []string{"127.0.0.9"}, Searches: []string{"a.test", "b.test"}, Options: []string{"ndots:2"}}
	n.expect(task, "nameserver 127.0.0.9 search a.test b.test options ndots:2")
}

func TestLookupsAreNoWayOutOfAGroupWithoutANetwork(t *testing.T) {
	n := newNode(t, Options{})
	task := n.task("cat /proc/net/udp /proc/net/tcp")
	n.inNetwork(task, model.NoNetworking)
	task.Start()
	task.Wait()
	drivertest.Equal(t, "lines, which are the two headings", strings.Count(task.Output(logs.Stdout), "\n"), 2)
}
