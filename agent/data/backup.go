package data

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"caravan/model"
	"caravan/storage/archive"
	"caravan/storage/datadir"
	"caravan/storage/transfer"
	"caravan/store"
)

// Pause freezes the tasks of an alloc until resume is called. The context that it returns ends before they run again.
type Pause func(ctx context.Context, id model.AllocID) (paused context.Context, resume func(), err error)

// Export writes a copy as a tar. If an alloc may be writing to it that is refused, unless pause is set.
//
// After an error, what has been written is no backup, even if it looks whole.
func (m *Manager) Export(ctx context.Context, id model.CopyID, pause Pause, w io.Writer) error {
	c, release, err := m.reserveOwned(id, "exported", func(c *model.Copy) error {
		if at := slices.IndexFunc(c.Holders, func(h model.Holder) bool { return h.Writes }); at >= 0 && pause == nil {
			return model.Conflict.Errorf("%s is in use by %s: stop its job, or add -pause to freeze it meanwhile", c, c.Holders[at].Slot)
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer release()
	for _, holder := range c.Holders {
		if !holder.Writes {
			continue
		}
		paused, resume, err := pause(ctx, holder.Alloc)
		if err != nil {
			return err
		}
		defer resume()
		ctx = paused
	}
	err = archive.Export(ctx, w, m.tree(c))
	return cmp.Or(context.Cause(ctx), err)
}

// ImportRequest says where a tar is to be unpacked.
type ImportRequest struct {
	Copy model.CopyID
	// Overwrite lets the tar replace files that are there.
	Overwrite bool
	// Size is that of the tar, if it is known.
	Size int64
}

// Import makes a tar the whole of a copy. Until that has succeeded the copy is as it was, after a crash too.
// With a nil tar it only checks that it could begin.
func (m *Manager) Import(ctx context.Context, request ImportRequest, tar io.Reader) error {
	c, release, err := m.reserveOwned(request.Copy, "imported", func(c *model.Copy) error {
		inventory := store.Get(m.Store, (*store.View).Inventory)
		switch published := inventory.Copy(c.ID); {
		case len(c.Holders) > 0:
			return model.Conflict.Errorf("%s is in use by %s: stop its job first", c, c.Holders[0].Slot)
		case published == nil || !inventory.Usable(published):
			return model.Conflict.Errorf("this copy of %s is not the one that work starts on; see `agent volume status`", c)
		default:
			return m.checkSpare(request.Size, "the tar")
		}
	})
	if err != nil {
		return err
	}
	defer release()
	if empty, err := m.isEmpty(ctx, c); !empty && !request.Overwrite {
		return cmp.Or(err, model.Conflict.Errorf("%s is not empty: add -overwrite to replace all that it holds", c))
	}
	if tar == nil {
		return nil
	}
	scratch, err := m.Dir.NewScratch(c.ID)
	if err != nil {
		return err
	}
	defer m.Discard(scratch)
	err = archive.Import(ctx, tar, scratch)
	if err == nil && c.Storage.Kind == model.StickyDisk {
		err = datadir.CheckSticky(scratch)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), model.Invalid.Errorf("the tar cannot be imported, and %s is as it was: %v", c, err))
	}
	return m.Dir.SwapIn(c.ID, scratch)
}

// isEmpty reports whether a copy that no alloc has holds nothing. A sticky disk has folders from the start.
func (m *Manager) isEmpty(ctx context.Context, c *model.Copy) (bool, error) {
	entries, err := os.ReadDir(m.Dir.Files(c.ID))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case err != nil || c.Storage.Kind != model.StickyDisk:
		return err == nil && len(entries) == 0, err
	}
	size, err := transfer.Measure(ctx, transfer.Tree{Root: m.Dir.Files(c.ID)})
	return err == nil && size.Files == 0, err
}

// reserveOwned reserves a whole copy whose files are Caravan's own, if it is free and passes a check.
// A person is told at once if it is not free, and does not wait behind a move that may take hours.
func (m *Manager) reserveOwned(id model.CopyID, purpose string, check func(*model.Copy) error) (c *model.Copy, release func(), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch c = m.copies[id]; {
	case c == nil:
		err = model.NotFound.Errorf("this node has no files of the data %s", model.Short(id))
	case !c.Owned():
		err = model.Invalid.Errorf("%s cannot be %s, since it is not in Caravan's own folder; use tar on its node", c, purpose)
	case c.State == model.CopyArriving:
		err = model.Conflict.Errorf("this copy of %s is still arriving, and is not whole", c)
	default:
		err = cmp.Or(m.checkFree(c), check(c))
	}
	if err != nil {
		return nil, nil, err
	}
	return c, m.reserveNow(id, purpose), nil
}

// DiscardScratches deletes what the imports of an earlier run of the agent have left. Call it before any other begins.
func (m *Manager) DiscardScratches() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range m.copies {
		for _, scratch := range m.Dir.Scratches(id) {
			m.Discard(scratch)
		}
	}
}
