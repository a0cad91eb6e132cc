package gc

import (
	"context"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"caravan/internal/bell"
	"caravan/model"
)

// A wake-up waits until no other has come for settle, so that a burst of short allocs is collected after it and
// not at its expense. It waits at most longestSettle, and for no other while the disk is short.
const (
	settle        = 100 * time.Millisecond
	longestSettle = time.Second
)

// Options is what a collector works with.
type Options struct {
	// DataDir holds the folders allocs and trash.
	DataDir string
	Node    Node
	// Disk measures the filesystem of DataDir; see HostDisk.
	Disk func() Disk
	// Behind is told since when there has been a backlog and its size, and the zero time once there is none.
	// It must not block or call the collector.
	Behind func(since time.Time, backlog int)
	// ProblemsChanged, if set, is called when the status may have other Problems. It must not block or use the collector.
	ProblemsChanged func()
}

// Collector collects one node's garbage. Its methods may be called from any goroutine, also before Run.
type Collector struct {
	allocs string
	node   Node
	disk   func() Disk
	config atomic.Pointer[Config]
	tally  *tally
	trash  *trash

	wake       bell.Bell
	configured bell.Bell
	sweep      bell.Bell // has the drivers asked before their time
	stopped    chan struct{}

	// Only Run changes these.
	short atomic.Pointer[Shortage]
	sizes map[model.AllocID]Size // of the fresh failures, while the shortage lasts
}

// New returns a collector.
func New(config Config, o Options) *Collector {
	counts := &tally{behind: o.Behind, problemsChanged: o.ProblemsChanged, problems: map[string]error{}}
	c := &Collector{
		allocs: filepath.Join(o.DataDir, "allocs"), node: o.Node, disk: o.Disk, tally: counts,
		trash: &trash{
			dir: filepath.Join(o.DataDir, "trash"), tally: counts, work: bell.New(), pending: map[string]*deletion{},
		},
		wake: bell.New(), configured: bell.New(), sweep: bell.New(), stopped: make(chan struct{}),
	}
	c.config.Store(&config)
	c.short.Store(&Shortage{})
	return c
}

// Configure replaces the settings.
func (c *Collector) Configure(config Config) {
	c.config.Store(&config)
	c.configured.Ring()
}

// Wake has the collector look again soon. Call it when an alloc ends, no longer holds data or loses its record,
// and when the node's health changes. It costs next to nothing.
func (c *Collector) Wake() { c.wake.Ring() }

// Starting says that an alloc is about to start, for which deleting stands aside briefly.
func (c *Collector) Starting() { c.trash.lastStart.Store(new(time.Now())) }

// Discard deletes a folder of the data folder that nothing needs any more, in the background.
func (c *Collector) Discard(folder string) { c.trash.discard(folder, "", Requested) }

// Status returns what the collector is doing.
func (c *Collector) Status() Status { return c.tally.snapshot() }

// Run collects until the context ends, and then returns nil. What is left in the trash waits for the next run.
func (c *Collector) Run(ctx context.Context) error {
	defer close(c.stopped)
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { c.watchDrivers(ctx) })

	interval := time.NewTimer(0)
	defer interval.Stop()
	var settled <-chan time.Time
	var woken time.Time // by the first of the wake-ups that are settling
	drained := bell.New()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-interval.C:
			interval.Reset(c.config.Load().Interval)
			c.retry()
			c.collectOnce()
		case <-c.configured: // both timers were set by the old interval
			interval.Reset(0)
			c.sweep.Ring()
		case <-c.wake:
			if settled == nil {
				woken, settled = time.Now(), time.After(settle)
			} else if !c.short.Load().any() {
				settled = time.After(min(settle, longestSettle-time.Since(woken)))
			}
		case <-settled:
			settled = nil
			c.collectOnce()
		case <-c.trash.work:
			// A worker is in system calls too short for the Go scheduler to take its processor away,
			// so the rest of the agent needs one that no worker holds.
			for c.trash.hire(min(c.config.Load().Parallel, max(1, runtime.GOMAXPROCS(0)-1))) {
				workers.Go(func() {
					atLowPriority(func() { c.trash.drain(ctx) })
					drained.Ring()
				})
			}
		case <-drained:
			if c.short.Load().any() {
				c.Wake()
			}
		}
	}
}

// retry takes up again whatever was left or could not be deleted.
func (c *Collector) retry() {
	c.tally.forgive()
	c.tally.note(c.trash.dir, c.trash.resume())
}

// collectOnce observes, plans and acts once.
func (c *Collector) collectOnce() {
	config := *c.config.Load()
	idle := len(c.trash.deletions()) == 0
	o, err := c.observe()
	c.tally.note(c.allocs, err)
	short := config.Shortage(o.Disk, *c.short.Load())
	if *c.short.Swap(&short) != short {
		c.sizes = nil
	}
	if idle && short.any() {
		o.Short = short
		c.measureFailures(&o)
		c.sweep.Ring()
	}
	c.discard(Plan(config, o))
}

// observe lists the folders before it asks about them, so that one that is made meanwhile is never an orphan.
func (c *Collector) observe() (Observation, error) {
	going := c.trash.deletions()
	names, err := listFolder(c.allocs)
	o := Observation{Now: time.Now(), Disk: c.disk(), Folders: make([]Folder, 0, len(names))}
	for _, name := range names {
		if id := model.AllocID(name); going[name] == nil && !c.tally.failed(c.folder(id)) {
			if folder := (Folder{ID: id, Alloc: c.node.Alloc(id)}); !c.emptied(folder) {
				o.Folders = append(o.Folders, folder)
			}
		}
	}
	return o, err
}

// emptied reports whether a folder holds only what must stay.
func (c *Collector) emptied(f Folder) bool {
	if f.Keep == "" {
		return false
	}
	names, _ := listFolder(c.folder(f.ID)) // the deletion will say what is wrong
	return slices.Equal(names, []string{f.Keep})
}

// measureFailures walks each fresh failure's folder once, and only as far as it takes to tell whether it helps.
func (c *Collector) measureFailures(o *Observation) {
	sizes := map[model.AllocID]Size{}
	for i, f := range o.Folders {
		if f.Standing != Ended || !f.freshFailure(o.Now) {
			continue
		}
		size, known := c.sizes[f.ID]
		if !known {
			size = measure(c.folder(f.ID), o.helps)
		}
		o.Folders[i].Size, sizes[f.ID] = size, size
	}
	c.sizes = sizes
}

func (c *Collector) discard(items []Item) {
	for _, item := range items {
		if a := c.node.Alloc(item.Alloc); a.spare() { // a successor may have turned up since the plan was made
			c.trash.discard(c.folder(item.Alloc), a.Keep, item.Reason)
		}
	}
}

func (c *Collector) folder(id model.AllocID) string { return filepath.Join(c.allocs, string(id)) }
