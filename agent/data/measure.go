package data

import (
	"cmp"
	"context"
	"os"
	"slices"
	"syscall"

	"caravan/model"
	"caravan/storage/transfer"
)

// Measure returns how many bytes a copy takes on this node. It walks the files, and so is done only on demand.
// There is no figure for shared storage or a Docker volume, nor for a folder that cannot be read to its end.
func (m *Manager) Measure(ctx context.Context, id model.CopyID) (bytes int64, known bool) {
	m.mu.Lock()
	c := m.copies[id]
	m.mu.Unlock()
	if c == nil || c.Kind == model.SharedData || c.Path == "" {
		return 0, false
	}
	tree := transfer.Tree{Root: c.Path}
	if c.Owned() {
		tree = m.tree(c)
	}
	if info, err := os.Stat(tree.Root); err == nil && !info.IsDir() {
		return info.Size(), true
	}
	size, err := transfer.Measure(ctx, tree)
	return size.Bytes, err == nil
}

// SizedCopy is a copy, and what it was found to take.
type SizedCopy struct {
	*model.Copy
	Size int64
}

// Largest lists the copies that each take over 1% of the disk that holds the data folder, the largest first.
func (m *Manager) Largest(ctx context.Context) (largest []SizedCopy) {
	m.mu.Lock()
	copies := m.local(func(c *model.Copy) bool { return c.Kind != model.SharedData })
	m.mu.Unlock()
	for _, c := range copies {
		if !c.Owned() && !sameDevice(c.Path, string(m.Dir)) {
			continue
		}
		if size, _ := m.Measure(ctx, c.ID); size > m.Disk().Total.Bytes/100 {
			largest = append(largest, SizedCopy{c, size})
		}
	}
	slices.SortStableFunc(largest, func(a, b SizedCopy) int { return cmp.Compare(b.Size, a.Size) })
	return largest
}

func sameDevice(a, b string) bool {
	var first, second syscall.Stat_t
	return syscall.Stat(a, &first) == nil && syscall.Stat(b, &second) == nil && first.Dev == second.Dev
}
