package data

import (
	"maps"

	"github.com/docker/go-units"

	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// makeVolumeFolder makes the folder of a copy of a volume if it is missing, and gives it its owner and mode.
func (m *Manager) makeVolumeFolder(c *model.Copy) error {
	folder, err := c.Volume.Folder()
	if err != nil {
		return err
	}
	return m.Dir.MakeFiles(c.ID, folder.Mode, folder.UID, folder.GID)
}

// CreateVolume makes an empty volume on this node. Asking again for the same one changes nothing.
func (m *Manager) CreateVolume(request model.VolumeRequest) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if made := m.local(func(c *model.Copy) bool { return c.Data == request.ID }); len(made) > 0 {
		return nil
	}
	// Whoever chose this node may not have heard of a namesake yet.
	if refusal := store.Get(m.Store, func(v *store.View) *model.Refusal {
		return scheduler.HasVolumeCalled(v.Node(m.Node), request, v.Inventory())
	}); refusal != nil {
		return model.Conflict.Errorf("%s", refusal.Detail)
	}
	if err := m.checkSpare(request.Spec.MinBytes, "capacity_min"); err != nil {
		return err
	}
	request.Spec.Created = m.Now()
	c := model.Copy{
		ID: model.NewID[model.CopyID](), Data: request.ID, Node: m.Node, Storage: model.Storage{Kind: model.NamedVolume, Name: request.Name},
		Name: request.Name, Kind: model.MovableData, Volume: &request.Spec, State: model.CopyActive, Generation: 1, Began: m.Now(), Used: m.Now(),
	}
	c.Path = m.Dir.Files(c.ID)
	err := m.makeVolumeFolder(&c)
	if err == nil {
		err = m.save(c)
	}
	if err != nil {
		m.Discard(m.Dir.Folder(c.ID))
	}
	return err
}

// UpdateVolume gives a volume that is in charge on this node another spec. Its files stay as they are.
func (m *Manager) UpdateVolume(request model.VolumeRequest) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := m.local(func(c *model.Copy) bool { return c.Data == request.ID && c.State == model.CopyActive })
	if len(found) == 0 {
		return model.Conflict.Errorf("it no longer has the volume; try again")
	}
	c := *found[0]
	if err := m.checkFree(&c); err != nil {
		return err
	}
	if err := m.checkSpare(request.Spec.MinBytes-c.Volume.MinBytes, "the rise in capacity_min"); err != nil {
		return err
	}
	before := c.Volume
	request.Spec.Created, c.Volume = before.Created, &request.Spec
	// A task may have changed the folder's owner and mode itself, as PostgreSQL does. Only new parameters undo that.
	if !maps.Equal(before.Parameters, c.Volume.Parameters) && len(c.Volume.Parameters) > 0 && m.Dir.HasFiles(c.ID) {
		if err := m.makeVolumeFolder(&c); err != nil {
			return err
		}
	}
	return m.save(c)
}

// OrderDeletion orders a copy deleted, unless it is in use. If it is this node's, no alloc can take it up in between.
func (m *Manager) OrderDeletion(id model.CopyID) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.copies[id]; c != nil && !c.Incoming() {
		if err := m.checkFree(c); err != nil {
			return err
		}
	}
	m.Store.Write(func(tx *store.Tx) {
		var orders []*model.DataOrder
		orders, err = scheduler.Deletion(id, tx.Nodes())
		for _, order := range orders {
			tx.PutAsked(order)
		}
	})
	return err
}

// checkFree returns an error if a copy is reserved. The caller holds the lock.
func (m *Manager) checkFree(c *model.Copy) error {
	if purpose := m.reserved[c.ID]; purpose != "" {
		return model.Conflict.Errorf("%s is being %s; try again when that is over", c, purpose)
	}
	return nil
}

// checkSpare returns an error unless the disk has room for so many more bytes of something.
func (m *Manager) checkSpare(bytes int64, what string) error {
	disk := m.Disk()
	spare := max(disk.Total.Bytes-disk.Used.Bytes-disk.Total.Bytes/freePart, 0)
	if disk.Total.Bytes > 0 && bytes > spare {
		return model.Conflict.Errorf("%s is %s, and the node has %s to spare", what, units.BytesSize(float64(bytes)), units.BytesSize(float64(spare)))
	}
	return nil
}
