package model

import (
	"encoding/json"
	"strconv"
	"time"
)

// MaxCount is the largest count that a group may have.
const MaxCount = 50_000

// Group is a set of tasks that run together on one node.
type Group struct {
	Name  string
	Count int
	// SubmittedCount is the count in the file as last submitted, or nil if the file gave none.
	SubmittedCount *int
	Scaling        *Scaling

	// Constraints, Affinities and Spreads hold those of the job, the group and its tasks together.
	Constraints []Constraint
	Affinities  []Affinity
	Spreads     []Spread

	Update     *Update // nil if versions are swapped all at once, without a deployment
	Migrate    Migrate
	Reschedule Reschedule
	Disconnect Disconnect

	Disk           EphemeralDisk
	Network        Network // the ports of the group and of its tasks together
	Volumes        []Volume
	Services       []ServiceSpec // those of the group and of its tasks together
	Tasks          []*Task
	Meta           map[string]string
	ShutdownDelay  time.Duration
	MaxRunDuration time.Duration // zero for no limit

	// Exclusive is set if the group may hold data. Only nodes of format 1 read it: during an upgrade one of them may be
	// the job's steward, and would otherwise start a second copy beside the first.
	Exclusive bool
	// RunDigest covers the settings that only a new alloc can take on. An alloc whose group changed in other
	// ways is updated in place.
	RunDigest Digest
}

// Task returns the task of that name, or nil.
func (g *Group) Task(name string) *Task {
	for _, t := range g.Tasks {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// RawExecReaders names the tasks whose templates can write where a raw_exec task reads. A variable that one of them
// may read can be that task's script.
type RawExecReaders struct {
	Group string
	Tasks []string
}

// RawExecReaders returns nil unless the group has both a template and a task that is root on its node.
func (g *Group) RawExecReaders(traits func(DriverName) DriverTraits) *RawExecReaders {
	var tasks []string
	hasRoot := false
	for _, task := range g.Tasks {
		hasRoot = hasRoot || traits(task.Driver).RootOnNode
		if len(task.Templates) > 0 {
			tasks = append(tasks, task.Name)
		}
	}
	if !hasRoot || tasks == nil {
		return nil
	}
	return &RawExecReaders{Group: g.Name, Tasks: tasks}
}

// Replicated reports whether the group's author has said that copies may overlap, given the kind of its data.
func (g *Group) Replicated(jobType JobType, data DataKind) bool {
	many := g.Count > 1 || g.Update != nil && g.Update.Canary > 0
	return jobType == Service && many && g.Disconnect.Replace && (data == NoData || data == SharedData && g.sharesStorage())
}

// Needs returns what one alloc of the group reserves on its node.
func (g *Group) Needs() Resources {
	// Prestart tasks end before the main tasks start, and poststop tasks start after them, so the three
	// phases share their room.
	var before, during, after Resources
	for _, t := range g.Tasks {
		need := Resources{CPU: t.Resources.CPU, Cores: t.Resources.Cores, MemoryMB: t.Resources.MemoryMB}
		switch {
		case t.Hook == Prestart && t.Sidecar:
			before, during = before.Add(need), during.Add(need)
		case t.Hook == Prestart:
			before = before.Add(need)
		case t.Hook == Poststop:
			after = after.Add(need)
		default:
			during = during.Add(need)
		}
	}
	return Resources{
		CPU:      max(before.CPU, during.CPU, after.CPU),
		Cores:    max(before.Cores, during.Cores, after.Cores),
		MemoryMB: max(before.MemoryMB, during.MemoryMB, after.MemoryMB),
		DiskMB:   g.Disk.SizeMB,
	}
}

// Scaling bounds a group's count. Policy is kept for an autoscaler, and means nothing to Caravan.
type Scaling struct {
	Min, Max int
	Enabled  bool
	Policy   json.RawMessage
}

// EphemeralDisk is the room reserved for an alloc's folder, and what becomes of its data.
type EphemeralDisk struct {
	SizeMB  int
	Sticky  bool // alloc/data and the tasks' local folders pass from each alloc of an index to the next
	Migrate bool // even disposable data is brought along to another node, if that can be done
}

// NetworkMode says which network namespace a group's tasks use.
type NetworkMode string

// The network modes.
const (
	HostNetworking   NetworkMode = "host"
	BridgeNetworking NetworkMode = "bridge"
	NoNetworking     NetworkMode = "none"
)

// Network is what a group asks of its node's network.
type Network struct {
	Mode     NetworkMode
	Hostname string
	DNS      *DNS
	Ports    []Port
}

// DNS is a resolver configuration.
type DNS struct {
	Servers  []string
	Searches []string
	Options  []string
}

// DefaultHostNetwork is the host network of ports that name no other.
const DefaultHostNetwork = "default"

// Port is a port that a group asks for.
type Port struct {
	Label           string
	Task            string // set if the port was declared in a task's resources
	Static          int    // zero to have the node pick one
	To              int    // the port inside the alloc's namespace; zero or -1 for the same as outside
	HostNetwork     string
	IgnoreCollision bool
}

// Volume is a host volume that a group asks for.
type Volume struct {
	Name     string
	Source   string
	ReadOnly bool
	PerAlloc bool // the alloc's index is appended to Source, as in "data[0]"
	// SingleWriter is set if only one alloc at a time may write to the volume.
	SingleWriter bool
}

// SourceOf returns the name of the volume that one index of the group uses.
func (v Volume) SourceOf(index int) string {
	if v.PerAlloc {
		return v.Source + "[" + strconv.Itoa(index) + "]"
	}
	return v.Source
}
