package data

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"

	"caravan/alloc"
	"caravan/internal/retry"
	"caravan/model"
	"caravan/storage/mounts"
	"caravan/store"
)

// An opening is one request for an alloc's storage.
type opening struct {
	*Manager
	alloc.StorageRequest
	// settled is set once this node has heard all that the alloc's source has to say about its copies.
	settled bool
	// withoutCache is set once a disposable sticky disk could not be brought.
	withoutCache bool
	told         string

	// The rest is found afresh for each try.
	self      *model.NodeState
	inventory *model.Inventory
}

// A piece is one piece of an alloc's storage, and what is to be done to ready it.
type piece struct {
	alloc.ResolvedStorage
	// path is where it is on this node, and found what is there. They are set only for storage that is not Caravan's.
	path  string
	found mounts.Path

	kind model.DataKind
	// copy is what the alloc is to take up, or nil if there is nothing to keep track of. It may be a new one.
	copy *model.Copy
	// source, if set, must be fetched first. replaces, if set, is an earlier note of the same files.
	source, replaces *model.Copy
}

// waitError says what an alloc must wait for.
type waitError string

func (e waitError) Error() string { return string(e) }

func wait(format string, args ...any) error { return waitError(fmt.Sprintf(format, args...)) }

func noData(format string, args ...any) error {
	return &alloc.NoDataError{Reason: fmt.Sprintf(format, args...)}
}

// Open readies an alloc's storage, fetching it if its placement says so, and waits for as long as that cannot be done.
func (m *Manager) Open(ctx context.Context, request alloc.StorageRequest) (alloc.OpenedStorage, error) {
	o := &opening{Manager: m, StorageRequest: request}
	for {
		changed := m.nextChange()
		opened, err := o.try(ctx)
		reason, waits := errors.AsType[waitError](err)
		if !waits && err != nil && ctx.Err() == nil && !errors.As(err, new(*alloc.NoDataError)) {
			// A disk that is full or failing is no reason to end the alloc: no other node has its data.
			reason, waits = waitError(err.Error()), true
		}
		if !waits || o.Waiting == nil {
			return opened, err
		}
		o.tell(string(reason), nil)
		if err := await(ctx, changed); err != nil {
			return opened, err
		}
	}
}

// AwaitMounts returns once the paths that an alloc names are on the filesystems that were noted, or ctx has ended.
func (m *Manager) AwaitMounts(ctx context.Context, request alloc.StorageRequest) {
	o := &opening{Manager: m, StorageRequest: request}
	for ctx.Err() == nil {
		changed, checked := m.nextChange(), make(chan error, 1)
		go func() { checked <- o.checkMounts() }() // a file server that hangs must not keep the caller from giving up
		select {
		case <-ctx.Done():
		case err := <-checked:
			if err == nil {
				return
			}
			o.tell(err.Error(), nil)
			_ = await(ctx, changed) // the loop looks at ctx next
		}
	}
}

func (o *opening) checkMounts() error {
	pieces, err := o.inspect()
	if err != nil {
		return err
	}
	return o.locked(func() error {
		o.Store.Read(func(v *store.View) { o.self, o.inventory = v.Node(o.Node), v.Inventory() })
		for _, p := range pieces {
			if p.path == "" {
				continue
			}
			_, noted := o.describeInPlace(p)
			if err := o.checkFilesystem(p, noted); err != nil {
				return err
			}
		}
		return nil
	})
}

// tell says what the alloc waits for, if that is news.
func (o *opening) tell(reason string, progress *model.Transfer) {
	if reason != o.told || progress != nil {
		o.told = reason
		o.Waiting(reason, progress)
	}
}

func (o *opening) try(ctx context.Context) (opened alloc.OpenedStorage, err error) {
	// The steward may know of a copy that this node has yet to hear of. Work would then begin empty.
	if from := o.Alloc.From; from != "" && !o.settled && o.Alloc.Report.Data == nil && !o.Again {
		if err := o.settle(ctx, model.CopyRef{Node: from}); err != nil && !o.hasArrived() {
			return opened, wait("node %s, which has it, cannot be reached", o.nodeName(from))
		}
		o.settled = true
	}
	pieces, err := o.inspect()
	if err != nil {
		return opened, err
	}
	var sources []*model.Copy
	standing := o.Cluster.Standing()
	err = o.locked(func() error {
		if err := o.plan(pieces); err != nil {
			return err
		}
		if err := o.checkOtherWriters(pieces, standing); err != nil {
			return err
		}
		for _, p := range pieces {
			if p.source != nil && !slices.Contains(sources, p.source) {
				sources = append(sources, p.source)
			}
		}
		if sources != nil {
			return nil
		}
		opened, err = o.take(pieces)
		return err
	})
	switch {
	case err != nil:
		return opened, err
	case sources == nil:
		return opened, o.excludeOtherWriters(ctx, pieces, opened.Report.Kind)
	}
	if err := o.fetch(ctx, sources); err != nil && sources[0].Kind != model.NoData {
		if _, broken := errors.AsType[waitError](err); broken {
			_ = retry.Sleep(ctx, resumeAfter) // Open looks at ctx next
		}
		return opened, err
	}
	o.withoutCache = true
	return o.try(ctx)
}

// hasArrived reports whether a copy that the alloc's slot uses is in charge here, as after a crash at the end of a move.
func (o *opening) hasArrived() bool {
	inventory := store.Get(o.Store, (*store.View).Inventory)
	return slices.ContainsFunc(inventory.Copies, func(c *model.Copy) bool {
		return c.UsedBy(o.Alloc.Slot()) && inventory.InCharge(c) && c.Home() == o.Node
	})
}

// inspect looks at the paths that the alloc names. It holds no lock, since a file server may take its time.
func (o *opening) inspect() (pieces []*piece, err error) {
	volumes := store.Get(o.Store, func(v *store.View) map[string]model.HostVolume { return v.Node(o.Node).HostVolumes })
	for _, use := range o.Storage {
		// Two tasks may name the same storage. It is written to if either writes.
		if at := slices.IndexFunc(pieces, func(p *piece) bool { return p.Storage == use.Storage }); at >= 0 {
			pieces[at].ReadOnly = pieces[at].ReadOnly && use.ReadOnly
			continue
		}
		p := &piece{ResolvedStorage: use}
		switch use.Kind {
		case model.HostPath:
			p.path = use.Resolved
		case model.NamedVolume:
			p.path = volumes[use.Resolved].Path
		default:
		}
		// An agent that is not root may be unable to look where Docker can. In doubt, the data is fixed.
		p.found.HoldsData = true
		if p.path != "" {
			if found, err := o.Inspect(p.path); err == nil {
				p.found = found
			} else if !errors.Is(err, fs.ErrPermission) {
				return nil, err
			}
		}
		pieces = append(pieces, p)
	}
	return pieces, nil
}

// plan decides what to do for each piece, and changes nothing but to catch up with what has already happened.
func (o *opening) plan(pieces []*piece) error {
	if err := o.catchUp(o.Alloc.Slot()); err != nil {
		return err
	}
	o.Store.Read(func(v *store.View) { o.self, o.inventory = v.Node(o.Node), v.Inventory() })
	for _, p := range pieces {
		err := o.planPiece(p)
		if err == nil && p.copy != nil && !holds(p.copy, o.Alloc.ID) {
			err = o.checkTurn(p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *opening) planPiece(p *piece) error {
	switch {
	case p.Kind == model.StickyDisk:
		return o.planStickyDisk(p)
	case p.Kind == model.NamedVolume && p.path == "":
		return o.planVolume(p)
	default:
		return o.planInPlace(p)
	}
}

// checkTurn says whether the alloc must wait for another to let go of a copy.
func (o *opening) checkTurn(p *piece) error {
	if purpose := o.reserved[p.copy.ID]; purpose != "" {
		return wait("%s is being %s", p.copy, purpose)
	}
	mine := o.holder(p)
	for _, c := range o.local(func(c *model.Copy) bool { return c.Data == p.copy.Data || c.Name != "" && c.Name == p.copy.Name }) {
		for _, other := range c.Holders {
			sameSlot := other.Slot == mine.Slot && !o.Alloc.GroupSpec().Replicated(o.Alloc.Spec.Type, p.kind)
			// A sticky disk is in one alloc's folder. Other storage can be in several, unless two that write must not be.
			excludes := p.Kind == model.StickyDisk || other.Writes && mine.Writes && (sameSlot || other.Alone || mine.Alone)
			if other.Alloc == mine.Alloc || !excludes {
				continue
			}
			if p.kind == model.NoData && !o.isStopping(other.Alloc) {
				p.copy = nil // a canary, or a replica that starts before the old one stops, goes without the cache
				return nil
			}
			return wait("alloc %s has %s", model.Short(other.Alloc), c)
		}
	}
	return nil
}

func (o *opening) isStopping(id model.AllocID) bool {
	a := store.Get(o.Store, func(v *store.View) *model.Alloc { return v.Alloc(id) })
	return a == nil || a.Cause() != ""
}

// take has the alloc take up every piece.
func (o *opening) take(pieces []*piece) (alloc.OpenedStorage, error) {
	opened := alloc.OpenedStorage{Volumes: map[string]model.HostVolume{}}
	for _, p := range pieces {
		opened.Report.Kind = max(opened.Report.Kind, p.kind)
		if p.Kind == model.NamedVolume {
			opened.Volumes[p.Resolved] = o.self.HostVolumes[p.Resolved]
		}
		if p.copy == nil {
			continue
		}
		if err := o.takeCopy(p); err != nil {
			return opened, err
		}
		opened.Report.Copies = append(opened.Report.Copies, p.copy.ID)
		if p.copy.Volume != nil {
			opened.Volumes[p.Resolved] = model.HostVolume{Path: o.Dir.Files(p.copy.ID)}
		}
	}
	return opened, nil
}

func (o *opening) takeCopy(p *piece) error {
	c, stored := *p.copy, o.copies[p.copy.ID]
	if stored == nil && c.Volume != nil {
		if err := o.makeVolumeFolder(&c); err != nil {
			return err
		}
	}
	if !holds(&c, o.Alloc.ID) && (c.Kind != model.SharedData || !o.Alloc.GroupSpec().Replicated(o.Alloc.Spec.Type, c.Kind)) {
		c.Holders, c.Used = append(slices.Clip(c.Holders), o.holder(p)), o.Now()
	}
	if !c.UsedBy(o.Alloc.Slot()) && p.kind.HasHome() && !o.Alloc.Spec.Type.PerNode() {
		c.Users = append(slices.Clip(c.Users), o.Alloc.Slot())
	}
	// The holder is on disk before a sticky disk is moved into its folder, or nobody would know where to look for it.
	if stored == nil || !reflect.DeepEqual(&c, stored) {
		if err := o.save(c); err != nil {
			return err
		}
	}
	if p.replaces != nil {
		if err := o.remove(p.replaces); err != nil {
			return err
		}
	}
	if c.Storage.Kind != model.StickyDisk {
		return nil
	}
	if previous := o.wasNotSticky(); stored == nil && previous != "" {
		if err := o.Dir.Detach(c.ID, o.Runners.Dir(previous).Path()); err != nil {
			return err
		}
	}
	return o.Dir.Attach(c.ID, o.Runners.Dir(o.Alloc.ID).Path())
}

// wasNotSticky returns the alloc that this one replaces, if that ran here before the group's disk was made sticky.
// Whoever makes a disk sticky means to keep what is on it.
func (o *opening) wasNotSticky() model.AllocID {
	previous := store.Get(o.Store, func(v *store.View) *model.Alloc { return v.Alloc(o.Alloc.Previous) })
	if previous == nil || previous.Node != o.Node || !previous.Ended() || previous.GroupSpec().Disk.Sticky || o.Again {
		return ""
	}
	return previous.ID
}

// Close lets go of the storage of an alloc that has no process left.
func (m *Manager) Close(id model.AllocID, cause model.Cause) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.local(func(c *model.Copy) bool { return holds(c, id) }) {
		var err error
		if c.Kind == model.NoData && cause == model.CauseFinished {
			err = m.remove(c) // what batch work has made stays in the alloc's folder, where people look for it
		} else {
			err = m.letGo(c, id)
		}
		if err != nil {
			m.Log.Warn("cannot take back an alloc's storage yet", "alloc", model.Short(id), "error", err)
		}
	}
	m.Wake()
}

// letGo takes a holder off a copy. The caller holds the lock.
func (m *Manager) letGo(held *model.Copy, id model.AllocID) error {
	c := *held
	if c.Storage.Kind == model.StickyDisk {
		if err := m.Dir.Detach(c.ID, m.Runners.Dir(id).Path()); err != nil {
			return err
		}
	}
	if !c.Existed && !c.Owned() {
		_, err := os.Lstat(c.Path)
		c.Existed = err == nil
	}
	c.Holders, c.Used = slices.DeleteFunc(slices.Clone(c.Holders), func(h model.Holder) bool { return h.Alloc == id }), m.Now()
	return m.save(c)
}
