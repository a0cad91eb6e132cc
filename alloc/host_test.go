package alloc

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"caravan/alloc/template"
	"caravan/model"
)

// host stands for an agent. What is published reaches its disk only on Sync, which is the worst that an agent does.
type host struct {
	template.Hub
	onPublish func(*model.Report)

	mu        sync.Mutex
	latest    *model.Report
	stored    *model.Report
	published int
	changed   chan struct{}
	diskFull  bool
	syncTakes time.Duration
	variables map[string]map[string]string

	// open, if set, is what opening the storage waits for.
	open   func(context.Context, StorageRequest) error
	closed bool
}

var nodeIP = netip.MustParseAddr("127.0.0.1")

func (h *host) State() *model.NodeState {
	return &model.NodeState{Control: &model.NodeControl{}, Node: &model.Node{
		ID: "here", Name: "n1", Datacenter: "dc1", Meta: map[string]string{"rack": "r7", "escape": "../.."},
		HostNetworks: map[string]netip.Addr{model.DefaultHostNetwork: nodeIP},
		HostVolumes:  map[string]model.HostVolume{"data[2]": {Path: "/srv/two"}, "certs": {Path: "/srv/certs", ReadOnly: true}},
	}}
}

func (h *host) locked(use func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	use()
}

func (h *host) Publish(report *model.Report) {
	if h.onPublish != nil {
		h.onPublish(report)
	}
	h.locked(func() {
		h.latest = report
		h.published++
		if h.changed != nil {
			close(h.changed)
			h.changed = nil
		}
	})
}

// watch returns the latest report, and a channel that is closed at the next.
func (h *host) watch() (report *model.Report, changed <-chan struct{}) {
	h.locked(func() {
		if h.changed == nil {
			h.changed = make(chan struct{})
		}
		report, changed = h.latest, h.changed
	})
	return report, changed
}

func (h *host) Sync(ctx context.Context, _ model.AllocID) (err error) {
	report, _ := h.watch()
	select {
	case <-time.After(h.syncTakes):
	case <-ctx.Done():
		return ctx.Err()
	}
	h.locked(func() {
		if h.diskFull {
			err = syscall.ENOSPC
		} else if h.stored == nil || !report.Updated.Before(h.stored.Updated) && (report.Cause != "" || h.stored.Cause == "") {
			h.stored = report
		}
	})
	return err
}

func (h *host) OpenStorage(ctx context.Context, request StorageRequest) (opened OpenedStorage, err error) {
	if h.open != nil {
		err = h.open(ctx, request)
	}
	return OpenedStorage{Volumes: h.State().HostVolumes}, err
}

func (h *host) AwaitStorage(context.Context, StorageRequest) {}

func (h *host) CloseStorage(model.AllocID, model.Cause) { h.closed = true }

func (h *host) TaskToken(_ *model.Alloc, task string) string { return "token-of-" + task }

func (h *host) ServeTaskAPI(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, "api")
		conn.Close()
	}
}

func (h *host) Templates(model.JobKey) template.Source { return h }

// setWord writes the job's variable.
func (h *host) setWord(word string) {
	const path = "nomad/jobs/job"
	h.locked(func() { h.variables = map[string]map[string]string{path: {"word": word}} })
	h.VariableChanged(model.VariableKey{Namespace: model.DefaultNamespace, Path: path})
}

func (h *host) Variable(key model.VariableKey) (found *model.Variable) {
	h.locked(func() {
		if items, ok := h.variables[key.Path]; ok {
			found = &model.Variable{Key: key, Items: items}
		}
	})
	return found
}

func (h *host) Variables(string, string) []*model.Variable { return nil }
func (h *host) Endpoints(string, string) []model.Endpoint  { return nil }
func (h *host) Nodes() []*model.Node                       { return nil }
func (h *host) Catalog(string) []model.Endpoint            { return nil }

// newAlloc returns an alloc of a job with one group.
func newAlloc(kind model.JobType, tasks ...*model.Task) *model.Alloc {
	key := model.JobKey{Namespace: model.DefaultNamespace, ID: "job"}
	group := &model.Group{Name: "group", Tasks: tasks, Migrate: model.Migrate{
		Health: model.HealthRule{Source: model.HealthByChecks, MinTime: 10 * time.Second, Deadline: 5 * time.Minute},
	}}
	return &model.Alloc{
		Placement: &model.Placement{ID: model.NewID[model.AllocID](), Job: key, Group: group.Name, Index: 2, Node: "here"},
		Spec:      &model.Job{Key: key, Name: key.ID, Type: kind, Groups: []*model.Group{group}},
	}
}

// spec returns a task. Words after its name, as in "proxy prestart sidecar", give its place in the group.
func spec(description string) *model.Task {
	words := strings.Fields(description)
	task := &model.Task{Name: words[0], Driver: model.RawExec, KillTimeout: 5 * time.Second}
	for _, word := range words[1:] {
		switch word {
		case "sidecar":
			task.Sidecar = true
		case "leader":
			task.Leader = true
		case "retrying":
			task.Restart = model.Restart{Attempts: 2, Interval: time.Hour, Mode: model.RestartThenFail}
		default:
			task.Hook = model.Hook(word)
		}
	}
	return task
}

var grant = model.Grant{Ports: []model.PortBinding{{Label: "http", IP: nodeIP, Port: 20001, To: 80}}}

func (h *host) SharedWith(model.JobKey) []string { return nil }

// signingKey makes a key only for a test that signs something.
func signingKey() func() *rsa.PrivateKey {
	return sync.OnceValue(func() *rsa.PrivateKey {
		key, err := rsa.GenerateKey(rand.Reader, 1024)
		if err != nil {
			panic(err)
		}
		return key
	})
}
