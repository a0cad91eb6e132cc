// Package alloc runs the allocs that a node has accepted.
//
// Each has a Runner, with one goroutine that owns its state. That goroutine never waits for a driver, a disk or
// a peer: it hands such work to workers, which report back. After each report it works out afresh what is due,
// so the same code serves a new alloc and one that was found half-way after the agent restarted. The decisions
// themselves are pure functions, in order.go, restart.go and verdict.go.
//
// The runner's parts share one state, and each has one job:
//
//	starter          start.go       starts tasks; a launch takes each through the steps in prepare.go
//	supervisor       supervisor.go  watches runs, and applies the restart policy
//	killer           kill.go        ends runs
//	changeHandler    change.go      tells tasks that their templates have changed
//	serviceRegistry  services.go    keeps services in the catalog, and runs their checks
//	adoption         adopt.go       takes over from an earlier runner
//
// Three rules keep the outcome true across a crash:
//
//   - No task starts until the node's acceptance of the alloc is on disk.
//   - The reason for a kill is written down before the signal is sent. That reason decides what the exit means.
//   - The drivers forget a task only after its outcome is on disk, and only then does the alloc count as ended.
package alloc

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"caravan/alloc/allocdir"
	"caravan/alloc/artifact"
	"caravan/alloc/credentials"
	"caravan/alloc/template"
	"caravan/drivers"
	"caravan/drivers/builtin"
	"caravan/health/check"
	"caravan/model"
)

// Host is what runners need from the agent. It is called from many goroutines.
type Host interface {
	// State returns this node's state. It does not block.
	State() *model.NodeState
	// Publish makes a report known at once, and stores it soon. It does not block. The report is the host's
	// from then on, though the slices in it are shared and must not change.
	Publish(report *model.Report)
	// Sync returns once all that has been published about an alloc is on disk.
	Sync(ctx context.Context, id model.AllocID) error
	// Templates returns what a job's templates read.
	Templates(job model.JobKey) template.Source

	// OpenStorage readies an alloc's storage, and waits until that can be done. A [NoDataError] ends the alloc.
	OpenStorage(ctx context.Context, request StorageRequest) (OpenedStorage, error)
	// AwaitStorage returns once OpenStorage would not wait for a mount, or ctx has ended. It takes nothing up.
	AwaitStorage(ctx context.Context, request StorageRequest)
	// CloseStorage lets go of the storage of an alloc that has no process left.
	CloseStorage(id model.AllocID, cause model.Cause)
	// TaskToken returns a secret of a task's own, which must be the same after the agent has restarted.
	TaskToken(a *model.Alloc, task string) string
	// ServeTaskAPI serves the API on a task's socket until ctx ends.
	ServeTaskAPI(ctx context.Context, listener net.Listener)
}

// Config is what the runners of one node share.
type Config struct {
	// Dir is the absolute path of the folder, which must exist, that gets a folder for each alloc. Tasks that
	// name a user must be able to pass through it.
	Dir string
	// AheadDir gets the artifacts that are fetched before their allocs exist. It is on the same filesystem.
	AheadDir string
	BootID   string

	Drivers map[model.DriverName]drivers.Driver
	// Sandboxer makes the network namespace of a group in which no task's driver can.
	Sandboxer drivers.Sandboxer

	// MaxKillTimeout caps each task's kill_timeout. Zero is for no cap.
	MaxKillTimeout time.Duration
	// SecretsInMemory gives a tmpfs to each task's secrets folder. It takes the right to mount.
	SecretsInMemory bool
	Artifacts       artifact.Limits
	// Probe tries a service check. Nil stands for check.Probe.
	Probe check.Prober

	// Credentials may be nil if no task has any.
	Credentials *credentials.Provider

	Host Host
	Log  *slog.Logger
}

// folderTurns is how many allocs may make or unmount their folders at once. Each blocks a thread, and they contend for
// the same locks in the file system.
const folderTurns = 4

// Node makes the runners of one node.
type Node struct {
	config Config
	tree   *allocdir.Tree
	turns  chan struct{}
	queued atomic.Int64
	// mayMount is Config.SecretsInMemory, until the kernel has said otherwise.
	mayMount atomic.Bool
}

// NewNode returns a node.
func NewNode(config Config) *Node {
	if config.Credentials == nil {
		config.Credentials = &credentials.Provider{Log: config.Log}
	}
	if config.Probe == nil {
		config.Probe = check.Probe
	}
	n := &Node{config: config, tree: allocdir.NewTree(config.Dir), turns: make(chan struct{}, folderTurns)}
	n.mayMount.Store(config.SecretsInMemory)
	return n
}

// Dir returns the folder of an alloc, which outlives its runner.
func (n *Node) Dir(id model.AllocID) allocdir.Dir { return n.tree.Dir(id) }

// Queued returns how many allocs wait for their folders to be made.
func (n *Node) Queued() int { return int(n.queued.Load()) }

// FirstReport returns the report that accepts an offer with a grant. A runner takes any other first report too, but
// then has to publish one more before it can start.
func FirstReport(a *model.Alloc, grant model.Grant, bootID string, now time.Time) *model.Report {
	report := &model.Report{Alloc: a.ID, Job: a.Job, Node: a.Node, Grant: grant, BootID: bootID, Updated: now}
	report.Readers = a.GroupSpec().RawExecReaders(builtin.Traits)
	for _, task := range a.GroupSpec().Tasks {
		report.Tasks = append(report.Tasks, newTaskState(task.Name, now))
	}
	return report
}

// inTurn does some work on an alloc's folder, once few enough others do.
func (n *Node) inTurn(ctx context.Context, work func() error) error {
	select {
	case n.turns <- struct{}{}:
		defer func() { <-n.turns }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
