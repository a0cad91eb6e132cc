package template

import (
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"caravan/alloc/allocdir"
	"caravan/model"
)

// cluster is a Source in memory, and the folder of one task.
type cluster struct {
	Hub
	tb   testing.TB
	task Task

	state     sync.Mutex
	variables map[model.VariableKey]*model.Variable
	endpoints map[string][]model.Endpoint
	shared    []string
	lookups   int
}

func newCluster(tb testing.TB) *cluster {
	c := &cluster{tb: tb, variables: map[model.VariableKey]*model.Variable{}, endpoints: map[string][]model.Endpoint{}}
	c.task = Task{
		Workload: model.Workload{Job: model.JobKey{Namespace: "default", ID: "shop"}, Group: "g", Task: "t"},
		AllocDir: tb.TempDir(), Env: map[string]string{"NOMAD_TASK_NAME": "t", "EMPTY": ""},
		Secret: []byte("secret"), Watch: allocdir.NewTree("").Dir("").Watch,
	}
	c.must(os.MkdirAll(c.path("local"), 0o755))
	return c
}

func (c *cluster) must(err error) {
	c.tb.Helper()
	if err != nil {
		c.tb.Fatal(err)
	}
}

func (c *cluster) path(name string) string { return filepath.Join(c.task.AllocDir, "t", name) }

func (c *cluster) expectFile(name, want string) {
	c.tb.Helper()
	if got, err := os.ReadFile(c.path(name)); string(got) != want {
		c.tb.Fatalf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func (c *cluster) set(specs ...model.Template) *Set {
	s := New(c.task, specs, c)
	c.tb.Cleanup(s.Close)
	return s
}

// render returns the output of a template that misses nothing.
func (c *cluster) render(text string) (string, error) {
	c.task.Waiting = func(missing []model.Wait) { c.tb.Fatalf("%s misses %v", text, missing) }
	_, err := c.set(model.Template{Data: text, Destination: "local/out"}).Render(c.tb.Context())
	c.task.Waiting = nil
	output, _ := os.ReadFile(c.path("local/out"))
	return string(output), err
}

// put writes a variable from items such as "a=1", or deletes it if there are none.
func (c *cluster) put(path string, items ...string) {
	v := &model.Variable{Key: model.VariableKey{Namespace: "default", Path: path}, Items: map[string]string{}}
	for _, item := range items {
		name, value, _ := strings.Cut(item, "=")
		v.Items[name] = value
	}
	c.state.Lock()
	c.variables[v.Key] = v
	if len(items) == 0 {
		delete(c.variables, v.Key)
	}
	c.state.Unlock()
	c.VariableChanged(v.Key)
}

func testNode(n int) *model.Node {
	return &model.Node{
		ID: model.NodeID("id" + strconv.Itoa(n)), Name: "n" + strconv.Itoa(n), Datacenter: "dc" + strconv.Itoa(n),
		HostNetworks: map[string]netip.Addr{model.DefaultHostNetwork: netip.AddrFrom4([4]byte{192, 0, 2, byte(n)})},
	}
}

func (c *cluster) register(name string, node int, status model.CheckStatus, tags ...string) {
	c.state.Lock()
	c.endpoints[name] = append(c.endpoints[name], model.Endpoint{
		ServiceInstance: &model.ServiceInstance{
			ID: name + strconv.Itoa(node), Name: name, Address: "192.0.2." + strconv.Itoa(node), Port: 80, Tags: tags,
			Meta: map[string]string{"shard": strconv.Itoa(node)}, Checks: []model.CheckResult{{Status: status}},
		},
		Alloc: &model.Alloc{Placement: &model.Placement{ID: "alloc", Job: model.JobKey{ID: "job"}}}, Node: testNode(node),
	})
	c.state.Unlock()
	c.ServiceChanged("default", name)
}

func (c *cluster) Variable(key model.VariableKey) *model.Variable {
	c.state.Lock()
	defer c.state.Unlock()
	c.lookups++
	return c.variables[key]
}

func (c *cluster) Variables(namespace, prefix string) []*model.Variable {
	c.state.Lock()
	defer c.state.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.variables)), func(v *model.Variable) bool {
		return v.Key.Namespace != namespace || !strings.HasPrefix(v.Key.Path, prefix)
	})
}

// share replaces the job's shares.
func (c *cluster) share(prefixes ...string) {
	c.state.Lock()
	c.shared = prefixes
	c.state.Unlock()
	c.SharesChanged("default")
}

func (c *cluster) SharedWith(model.JobKey) []string {
	c.state.Lock()
	defer c.state.Unlock()
	return c.shared
}

func (c *cluster) Endpoints(_, service string) []model.Endpoint {
	c.state.Lock()
	defer c.state.Unlock()
	return c.endpoints[service]
}

func (c *cluster) Catalog(string) []model.Endpoint {
	c.state.Lock()
	defer c.state.Unlock()
	return slices.Concat(slices.Collect(maps.Values(c.endpoints))...)
}

func (c *cluster) Nodes() []*model.Node { return []*model.Node{testNode(2), testNode(1)} }
