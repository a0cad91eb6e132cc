package sim

import (
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"
	"unique"

	"caravan/gc"
	"caravan/health"
	"caravan/model"
	"caravan/store"
)

// disk is a machine's state file. The world's mutex guards it.
type disk struct {
	// All disks hold much the same values, so they share them.
	entries map[string]unique.Handle[string]
	latency time.Duration
	commits int
	// percentUsed is of the filesystem.
	percentUsed int
	// fault is the error of every commit, or nil, and soundSince when it last became nil.
	fault      error
	soundSince time.Time
	damaged    bool
	// lost is when some or all of the entries were last lost.
	lost time.Time
}

// covers reports whether a write, and all before it by the same writer, are on the disk.
func (d *disk) covers(write store.Dot) bool {
	index, held := d.entries[string(binary.BigEndian.AppendUint64([]byte{0}, uint64(write.Writer)))]
	return held && model.Index(binary.BigEndian.Uint64([]byte(index.Value()))) >= write.Index
}

// Commits returns how many commits the node's disk has made.
func (n *Node) Commits() int {
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	return n.disk.commits
}

// SetDiskLatency sets how long each commit takes.
func (n *Node) SetDiskLatency(latency time.Duration) {
	n.say("has a disk that takes %v to commit", latency)
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	n.disk.latency = latency
}

// FillDisk sets how full the node's filesystem reads, in percent.
func (n *Node) FillDisk(percent int) {
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	n.disk.percentUsed = percent
}

func (n *Node) diskUse() gc.Disk {
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	const hundredth = 1 << 30
	use := gc.Disk{Used: gc.Size{Bytes: int64(n.disk.percentUsed) * hundredth}, Total: gc.Size{Bytes: 100 * hundredth}}
	if errors.Is(n.disk.fault, syscall.ENOSPC) {
		use.Used = use.Total
	}
	return use
}

func (n *Node) sample() health.Sample {
	use := n.diskUse()
	return health.Sample{Disk: health.Supply{Used: uint64(use.Used.Bytes), Free: uint64(use.Total.Bytes - use.Used.Bytes)}}
}

// BreakDisk has every commit fail until mend is called. With syscall.ENOSPC the disk also reads as full.
func (n *Node) BreakDisk(fault syscall.Errno) (mend func()) {
	set := func(fault error) {
		n.world.mu.Lock()
		defer n.world.mu.Unlock()
		n.disk.fault, n.disk.soundSince = fault, time.Now()
	}
	n.say("FAULT: its disk fails: %v", fault)
	set(fault)
	return func() {
		n.say("has a working disk again")
		set(nil)
	}
}

// DamageState loses a share of the entries of a node whose agent is down. Losing them all is like deleting the file.
func (n *Node) DamageState(share float64, random *rand.Rand) {
	n.say("FAULT: loses %.0f%% of its stored state", 100*share)
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(n.disk.entries)) {
		if random.Float64() < share {
			delete(n.disk.entries, key)
		}
	}
	n.disk.damaged, n.disk.lost, n.world.amnesia = share < 1, time.Now(), true
}

// openDisk is the disk as one run of the agent has it. It is a store.Disk.
type openDisk struct{ *instance }

var errDead = errors.New("the process is dead")

func (o openDisk) Load() (entries []store.Entry, damage string, err error) {
	o.node.world.mu.Lock()
	defer o.node.world.mu.Unlock()
	d := &o.node.disk
	for key, value := range d.entries {
		entries = append(entries, store.Entry{Key: []byte(key), Value: []byte(value.Value())})
	}
	if d.damaged {
		d.entries, d.damaged, damage = map[string]unique.Handle[string]{}, false, "state.db was damaged"
	}
	return entries, damage, nil
}

func (o openDisk) Commit(changes []store.Entry) error {
	w, d := o.node.world, &o.node.disk
	w.mu.Lock()
	latency := d.latency
	w.mu.Unlock()
	if err := o.work(latency); err != nil {
		return err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	o.reach(BeforeCommit)
	if o.over() {
		return errDead
	}
	if d.fault != nil {
		return d.fault
	}
	for _, change := range changes {
		if change.Value == nil {
			delete(d.entries, string(change.Key))
		} else {
			d.entries[string(change.Key)] = unique.Make(string(change.Value))
		}
	}
	d.commits++
	o.reach(AfterCommit)
	return nil
}

func (openDisk) Close() error { return nil }

// writeMark is the machine's note of its latest write, as one run of the agent has it. It is a store.WriteMark.
type writeMark struct{ *instance }

func (m writeMark) Latest() store.Dot {
	m.node.world.mu.Lock()
	defer m.node.world.mu.Unlock()
	return m.node.mark
}

func (m writeMark) Set(latest store.Dot) {
	m.node.world.mu.Lock()
	defer m.node.world.mu.Unlock()
	if !m.over() {
		m.node.mark = latest
	}
}
