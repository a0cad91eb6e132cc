package data

import (
	"cmp"
	"slices"

	"caravan/model"
	"caravan/scheduler"
	"caravan/storage/mounts"
)

// planStickyDisk finds the slot's sticky disk.
func (o *opening) planStickyDisk(p *piece) error {
	p.kind = o.ownKind(model.MovableData)
	if o.Alloc.Spec.Type.Finishes() {
		p.kind = model.NoData
	}
	blank := o.newCopy(p)
	err := o.planCopy(p, blank, o.latest(blank.Data))
	if p.copy != nil {
		p.copy.Kind = p.kind
	}
	return err
}

// planVolume finds a volume that Caravan made: the one that the slot has written to, or else the one that is here.
func (o *opening) planVolume(p *piece) error {
	if !p.ReadOnly && !o.Alloc.Spec.Type.Finishes() {
		p.kind = o.ownKind(model.MovableData)
	}
	var volume *model.Copy
	for _, c := range o.inventory.Copies {
		if !c.IsVolume(o.Alloc.Job.Namespace, p.Resolved) || c.Incoming() || o.inventory.Latest(c) != c || o.inventory.Deleting(c) {
			continue
		}
		own := c.UsedBy(o.Alloc.Slot()) && p.kind.HasHome() && !o.Alloc.Spec.Type.PerNode()
		if own || holds(c, o.Alloc.ID) || volume == nil && c.Node == o.Node && o.inventory.Usable(c) {
			volume = c
		}
	}
	if volume == nil {
		return noData("this node does not have the volume %q", p.Resolved)
	}
	blank := o.newCopy(p)
	blank.Data, blank.Kind, blank.Users, blank.PerNode, blank.Volume = volume.Data, model.MovableData, volume.Users, false, volume.Volume
	blank.Path = o.Dir.Files(blank.ID)
	return o.planCopy(p, blank, volume)
}

// planInPlace looks at storage that is not Caravan's own: a path, a host_volume of the config, or a Docker volume.
func (o *opening) planInPlace(p *piece) error {
	blank, noted := o.describeInPlace(p)
	if err := o.checkFilesystem(p, noted); err != nil || p.kind == model.NoData || o.Alloc.Spec.Type.Finishes() {
		return err
	}
	latest := o.latest(blank.Data)
	if p.kind == model.SharedData || blank.PerNode {
		latest = nil
		if len(noted) > 0 {
			latest = noted[0]
		}
	}
	// A job that has been renamed goes on with the same files, and must not rank below their last user.
	for _, c := range o.local(func(c *model.Copy) bool { return c.Name == blank.Name && o.inventory.Usable(c) }) {
		blank.Generation = max(blank.Generation, c.Generation)
	}
	if err := o.planCopy(p, blank, latest); err != nil {
		return err
	}
	if len(noted) > 0 && noted[0].ID != p.copy.ID {
		p.replaces = noted[0]
	}
	p.copy.Kind, p.copy.Name, p.copy.Path, p.copy.Filesystem = p.kind, blank.Name, blank.Path, cmp.Or(blank.Filesystem, p.copy.Filesystem)
	p.copy.Existed = blank.Existed
	return nil
}

// describeInPlace sets the kind of a piece. It returns the copy that would be new, and those that are noted already.
func (o *opening) describeInPlace(p *piece) (blank model.Copy, noted []*model.Copy) {
	shared := p.Remote || mounts.IsNetwork(p.found.Filesystem) || p.Kind == model.NamedVolume && o.self.HostVolumes[p.Resolved].Shared
	switch {
	case p.ReadOnly || !p.found.HoldsData:
	case shared:
		p.kind = o.ownKind(model.SharedData)
	default:
		p.kind = o.ownKind(model.FixedData)
	}
	if o.Alloc.Spec.Type.Finishes() && p.kind != model.SharedData {
		p.kind = model.NoData
	}
	blank = o.newCopy(p)
	blank.Path, blank.Filesystem, blank.Existed = p.path, p.found.Filesystem, p.found.Exists
	return blank, o.local(func(c *model.Copy) bool { return c.Data == blank.Data })
}

// checkFilesystem compares a path with what was noted of it. When a mount has failed the path is usually still there,
// as an empty folder, and a database would take that for its first start.
func (o *opening) checkFilesystem(p *piece, own []*model.Copy) error {
	job := o.Alloc.Job.Family()
	for _, c := range o.inventory.Copies {
		if p.found.Filesystem == "" || c.Filesystem == "" || !o.inventory.Usable(c) || o.inventory.OrderFor(c.ID, job) != nil {
			continue
		}
		mine := c.UsedBy(o.Alloc.Slot()) && c.Storage == p.Storage
		var err error
		switch {
		case c.Node != o.Node:
			sameGroup := c.Storage == p.Storage && c.Users[0].Job == o.Alloc.Job && c.Users[0].Group == o.Alloc.Group
			if sameGroup && c.Kind == model.SharedData && len(own) == 0 && p.kind != model.NoData &&
				(mine && p.kind != model.SharedData || mounts.IsNetwork(c.Filesystem) && !mounts.IsNetwork(p.found.Filesystem)) {
				return noData("%s is shared storage on node %s (%s), and is not here (%s)", c, o.nodeName(c.Node), c.Filesystem, p.found.Filesystem)
			}
		case c.Path != p.path || !mine && len(own) > 0:
		case c.Filesystem != p.found.Filesystem:
			err = wait("%s was on %s, and is now on %s", c, c.Filesystem, p.found.Filesystem)
		case !p.found.Exists && (c.Existed || mine && !o.Alloc.Report.Began.IsZero()):
			err = wait("%s is gone", c)
		}
		switch {
		case err == nil:
		case c.Kind == model.SharedData:
			return noData("%v", err) // another node may have it mounted
		case mine:
			return wait("%v; mount it again or, to go on with what is there, run `agent job move -without-data -node %s %s`", err, o.self.Name, job.ID)
		default:
			return wait("%v; mount it again or, to forget that it held data, run `agent volume delete %s`", err, model.Short(c.ID))
		}
	}
	return nil
}

// planCopy chooses among the copies of some data, of which latest, which may be nil, outranks the others.
func (o *opening) planCopy(p *piece, blank model.Copy, latest *model.Copy) error {
	held := o.local(func(c *model.Copy) bool { return c.Data == blank.Data && holds(c, o.Alloc.ID) })
	switch {
	case len(held) > 0 && (o.isUsable(held[0]) || o.Waiting == nil):
		p.copy = new(*held[0])
	case len(held) > 0 && held[0].Kind.HasHome():
		return wait("%s is no longer in charge on this node", held[0])
	case latest == nil:
		p.copy = &blank
	case !o.inventory.InCharge(latest):
		o.planAfresh(p, blank, latest)
	case latest.Home() == o.Node:
		here := o.copies[latest.ID]
		if here == nil || here.State != model.CopyActive || here.Volume != nil && !o.Dir.HasFiles(here.ID) {
			return wait("%s should be on this node, and is not in %s; to start without it, run `agent job move -without-data %s`",
				latest, o.Dir, o.Alloc.Job.ID)
		}
		p.copy = new(*here)
	case p.kind == model.NoData && p.Kind == model.StickyDisk:
		if o.Alloc.GroupSpec().Disk.Migrate && !o.withoutCache && len(latest.Holders) == 0 && latest.State == model.CopyActive {
			p.source = latest
		} else {
			o.planAfresh(p, blank, latest)
		}
	case o.Alloc.From != "" && latest.Kind == model.MovableData && latest.State == model.CopyActive:
		p.source = latest
	default:
		return wait("%s is on node %s", latest, o.nodeName(latest.Home()))
	}
	return nil
}

func (o *opening) isUsable(c *model.Copy) bool {
	published := o.inventory.Copy(c.ID)
	return published != nil && o.inventory.Usable(published)
}

// planAfresh starts a new generation, because the latest has been let go of. It begins empty, unless a person has
// named this node and it has an older copy: that is how one is chosen.
func (o *opening) planAfresh(p *piece, blank model.Copy, latest *model.Copy) {
	generation := max(blank.Generation, latest.Generation+1)
	if latest.State == model.CopyGivenUp {
		generation++ // past the copy that it was given to, of which nothing more may have been heard
	}
	older := o.local(func(c *model.Copy) bool {
		return c.Data == blank.Data && c.ID != latest.ID && !c.Incoming() && c.Owned() && o.inventory.Order(c.ID) == nil
	})
	if order := o.inventory.Order(latest.ID); order != nil && order.To == o.Node && len(older) > 0 {
		blank.ID, blank.Path, blank.Bytes, blank.Holders = older[0].ID, older[0].Path, older[0].Bytes, older[0].Holders
	}
	blank.Generation, p.copy = generation, &blank
}

// latest returns the copy of some data that outranks the others, or nil. Each node has its own of a system job's.
func (o *opening) latest(data model.DataID) *model.Copy {
	for _, c := range o.inventory.Copies {
		if c.Data == data && !c.Incoming() && o.inventory.Latest(c) == c && (c.Node == o.Node || !c.PerNode && c.Kind != model.SharedData) {
			return c
		}
	}
	return nil
}

// ownKind returns the kind that some data has for this alloc, given what the node has found it to be.
func (o *opening) ownKind(found model.DataKind) model.DataKind {
	declared, isDeclared := o.Alloc.Spec.DeclaredData(o.Alloc.GroupSpec())
	switch {
	case isDeclared && declared == model.NoData:
		return model.NoData
	case o.Alloc.Spec.Type == model.System:
		return model.FixedData
	case isDeclared && found != model.MovableData:
		return declared
	default:
		return found
	}
}

// newCopy returns the first copy of a slot's data.
func (o *opening) newCopy(p *piece) model.Copy {
	c := model.Copy{
		ID: model.NewID[model.CopyID](), Data: dataOf(o.Alloc.Slot(), p.Storage), Node: o.Node,
		Storage: p.Storage, Name: p.Resolved, Kind: p.kind, Users: []model.Slot{o.Alloc.Slot()}, PerNode: o.Alloc.Spec.Type.PerNode(),
		State: model.CopyActive, Generation: 1, Began: o.Now(),
	}
	if report := o.Alloc.Report; report.Data == nil && report.HoldsData() {
		// An earlier release started the alloc. It kept no copies, and the later alloc of a slot was the one that counted.
		c.Generation += o.Alloc.Generation
	}
	if p.Kind == model.StickyDisk {
		c.Path = o.Dir.Files(c.ID)
	}
	return c
}

func (o *opening) holder(p *piece) model.Holder {
	h := model.Holder{Alloc: o.Alloc.ID, Slot: o.Alloc.Slot(), Writes: !p.ReadOnly, Alone: p.SingleWriter}
	if p.kind == model.SharedData && o.Alloc.GroupSpec().Disconnect.Replace {
		h.StopsWithin = scheduler.StopsWithin(o.Alloc.GroupSpec())
	}
	return h
}

// sharedCopies lists the pieces that are notes of shared storage.
func sharedCopies(pieces []*piece) []*piece {
	return slices.DeleteFunc(slices.Clone(pieces), func(p *piece) bool { return p.copy == nil || p.kind != model.SharedData })
}
