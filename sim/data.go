package sim

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/agent"
	"caravan/gc"
	"caravan/model"
	"caravan/scheduler"
	"caravan/storage/mounts"
	"caravan/store"
)

// Storage is where a simulated task keeps its rows. The files are real.
type Storage string

// The kinds of storage. A job with MadeVolume needs a volume of its own name.
const (
	StickyDisk   Storage = "sticky"
	MadeVolume   Storage = "made"
	LocalVolume  Storage = "local"
	SharedVolume Storage = "nas"
)

// lines returns what a job's group and its task say to use the storage.
func (s Storage) lines(job string) (inGroup, inTask string) {
	source := string(s)
	switch s {
	case "":
		return "", ""
	case StickyDisk:
		return `ephemeral_disk { sticky = true }`, ""
	case MadeVolume:
		source = job
	default:
	}
	return "volume \"v\" {\n type = \"host\"\n source = " + strconv.Quote(source) + "\n}", "volume_mount {\n volume = \"v\"\n destination = \"/v\"\n}"
}

// hostVolumes gives each node a folder of its own, and one that all share.
func (n *Node) hostVolumes() map[string]model.HostVolume {
	volumes := map[string]model.HostVolume{
		string(LocalVolume):  {Path: filepath.Join(n.world.dir, n.Name+"-local")},
		string(SharedVolume): {Path: filepath.Join(n.world.dir, "nas"), Shared: true},
	}
	for _, volume := range volumes {
		os.MkdirAll(volume.Path, 0o755) //nolint:errcheck // A task that cannot write there says so.
	}
	return volumes
}

// inspect stands in for a look at the machine's mounts. The world's own folder may be in /dev/shm, which holds no data.
func (n *Node) inspect(string) (mounts.Path, error) {
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	found := mounts.Path{Exists: true, HoldsData: true, Filesystem: "xfs mounted at /srv"}
	if n.world.data.unmounted[n] {
		found.Filesystem = "xfs mounted at /"
	}
	return found, nil
}

// SetMounted says whether the disk that holds the node's host volumes is mounted.
func (n *Node) SetMounted(mounted bool) {
	n.say("has its data disk mounted: %v", mounted)
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	n.world.data.unmounted[n] = !mounted
}

// A table is all that has been written to one file of rows, from when a task found none. Its first row names it.
type table struct {
	slot    model.Slot
	storage Storage
	rows    string
	writers []*Process
}

// dataTruth is what has really been written, and what people have allowed to be lost. The world's mutex guards it.
type dataTruth struct {
	tables []*table
	// released has the jobs that a person has asked to go on without their data.
	released map[model.JobKey]bool
	// unwatched is until when each node's agent has been unable to stop tasks. clockSet is set once a clock has jumped.
	unwatched map[*Node]time.Time
	clockSet  bool
	unmounted map[*Node]bool
}

func rowsFile(slot model.Slot) string { return "rows." + slot.Job.ID + "." + strconv.Itoa(slot.Index) }

// openTable has a process that starts read its rows, and add one.
func (w *World) openTable(p *Process) {
	if p.program.Storage == "" {
		return
	}
	slot, folder := p.offer.Slot(), filepath.Join(p.spec.AllocDir, "alloc", "data")
	if p.program.Storage != StickyDisk {
		folder = p.spec.Mounts[0].HostPath
	}
	p.file = filepath.Join(folder, rowsFile(slot))
	found, _ := os.ReadFile(p.file)
	first, _, _ := strings.Cut(string(found), "\n")
	if at := slices.IndexFunc(w.data.tables, func(t *table) bool { return strings.HasPrefix(t.rows, first+"\n") }); at >= 0 {
		p.table = w.data.tables[at]
	} else {
		p.table = &table{slot: slot, storage: p.program.Storage}
		w.data.tables = append(w.data.tables, p.table)
	}
	w.checkRows(p, string(found))
	w.checkWriters(p)
	p.table.writers = append(p.table.writers, p)
	p.writeRow("starts")
}

// writeRow adds a row to the process's table, if it has one. It does so as it starts, is signalled, and ends.
func (p *Process) writeRow(what string) {
	if p.table == nil {
		return
	}
	row := p.String() + " run " + strconv.Itoa(len(p.table.writers)) + " " + what + "\n"
	file, err := os.OpenFile(p.file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(row)
	}
	if err != nil {
		p.Node.world.violate(dataIsKept, "%v cannot write to its storage: %v", p, err)
	}
	p.table.rows += row
}

// checkRows judges what a process has found in its storage.
func (w *World) checkRows(p *Process, found string) {
	if found != p.table.rows {
		w.violate(startsWithData, "%v finds %q of %q", p, found, p.table.rows)
	}
	// Each side of a partition may make a first placement. But a steward that has heard of the slot's data knows better.
	ran := func(id model.AllocID) bool { return w.offers[id].Slot() == p.table.slot && len(w.offers[id].runs) > 0 }
	known := p.offer.knewCopy || slices.ContainsFunc(p.offer.knew, ran) && !w.purged(p.Job) && !w.amnesia
	earlier := slices.ContainsFunc(w.data.tables, func(t *table) bool { return t != p.table && t.slot == p.table.slot })
	if found == "" && known && earlier && !w.data.released[p.Job] && !w.mayBeDeleted(p.table) {
		w.violate(startsWithData, "%v begins empty", p)
	}
}

func (w *World) mayBeDeleted(t *table) bool { return t.storage == StickyDisk && w.purged(t.slot.Job) }

// checkWriters judges a process that is about to write to a table.
func (w *World) checkWriters(p *Process) {
	for _, other := range p.table.writers {
		if other.fate != running {
			continue
		}
		// Only an agent that runs can stop its tasks, and only a clock that is not set can tell how long it has had.
		group := other.offer.job.Group(group)
		unwatched := other.Node.instance.over() || w.data.unwatched[other.Node].After(time.Now().Add(-scheduler.StopsWithin(group)))
		afar := other.Node != p.Node && p.table.storage == SharedVolume
		if !afar || !unwatched && !w.data.clockSet && !w.excused() && !w.data.released[p.Job] {
			w.violate(oneWriter, "%v starts while %v writes to the same rows", p, other)
		}
	}
}

// checkTables looks for each table on the disks. What is deleted stays so, and it is enough to look at the end.
func (w *World) checkTables() {
	if len(w.data.tables) == 0 {
		return
	}
	kept := map[string]bool{}
	filepath.WalkDir(w.dir, func(path string, entry fs.DirEntry, _ error) error { //nolint:errcheck // What cannot be read is missed.
		if entry != nil && entry.Name() == "trash" {
			return fs.SkipDir
		}
		if strings.HasPrefix(filepath.Base(path), "rows.") {
			rows, _ := os.ReadFile(path)
			kept[string(rows)] = true
		}
		return nil
	})
	for _, t := range w.data.tables {
		if !kept[t.rows] && !w.mayBeDeleted(t) {
			w.violate(dataIsKept, "no disk has all the rows of %v: %q", t.slot, t.rows)
		}
	}
}

// knowsCopy reports whether a view tells of data that a slot has written.
func knowsCopy(v *store.View, slot model.Slot) bool {
	return slices.ContainsFunc(v.Inventory().Copies, func(c *model.Copy) bool { return c.UsedBy(slot) && c.Kind.HasHome() })
}

// waitsForData returns how many of a job's indexes wait for a home that cannot take them.
func (w *World) waitsForData(job *model.Job, state *outcome, roomy []*Node) (count int) {
	blocked := func(node model.NodeID) bool { return !slices.Contains(roomy, w.byID[node]) }
	excused := slices.ContainsFunc(w.offersOf[job.Key], func(o *offer) bool { return w.byID[o.Node].retired })
	for _, node := range state.nodes {
		for _, c := range node.Copies {
			// A volume, or a path that other work has written to, draws in work that has never used it.
			excused = excused || blocked(c.Home()) && slices.ContainsFunc(job.Group(group).StorageOf(0), func(use model.StorageUse) bool {
				return use.Storage == c.Storage
			})
		}
	}
	if programOf(job).Storage == MadeVolume && !slices.ContainsFunc(roomy, func(n *Node) bool {
		return slices.ContainsFunc(state.nodes[n.ID].Copies, func(c *model.Copy) bool { return c.Name == job.Key.ID && c.State == model.CopyActive })
	}) {
		excused = true // it may never have been made
	}
	excused = excused || w.data.released[job.Key] && programOf(job).Storage == LocalVolume // the nodes with room may all have had it
	for _, short := range state.waiting[job.Key] {
		if excused {
			count += short.Count
		}
	}
	return count
}

// Rows returns what a process finds in its storage now.
func (p *Process) Rows() string {
	rows, _ := os.ReadFile(p.file)
	return string(rows)
}

// CreateVolume makes the volume that a job with MadeVolume needs, on this node.
func (n *Node) CreateVolume(job string) error {
	return n.ask("create the volume "+job, func(_ context.Context, a *agent.Agent) error {
		return a.Data().CreateVolume(model.VolumeRequest{ID: model.DataID(job), Name: job, Spec: model.VolumeSpec{Namespace: model.DefaultNamespace}})
	})
}

// Move asks this node to have a job's work moved.
func (n *Node) Move(job string, request scheduler.MoveRequest) error {
	what := "move " + job
	if request.WithoutData {
		what += " without its data"
		n.world.mu.Lock()
		n.world.data.released[keyOf(job)] = true
		n.world.mu.Unlock()
	}
	return n.ask(what, func(ctx context.Context, a *agent.Agent) error {
		_, err := a.Move(ctx, keyOf(job), request, false)
		return err
	})
}

// CollectFiles has the node delete every folder that it may, whatever its age.
func (n *Node) CollectFiles() error {
	return n.ask("collect files", func(ctx context.Context, a *agent.Agent) error {
		_, err := a.GC().Collect(ctx, gc.Request{})
		return err
	})
}

// sharedWriters lists the nodes on which a task is writing to shared storage.
func (w *World) sharedWriters() (nodes []*Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.data.tables {
		if last := t.writers[len(t.writers)-1]; t.storage == SharedVolume && last.fate == running {
			nodes = append(nodes, last.Node)
		}
	}
	return nodes
}
