package gc

import (
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/shirou/gopsutil/v4/disk"
)

// blockSize is the unit in which stat counts a file's blocks.
const blockSize = 512

// Size is an amount of what a filesystem has.
type Size struct{ Bytes, Inodes int64 }

// Disk is the state of the filesystem that holds the data folder. The zero value is never short of room.
type Disk struct{ Used, Total Size }

// HostDisk returns a function that measures the real filesystem of a folder, as df does.
func HostDisk(dir string) func() Disk {
	return func() Disk {
		u, err := disk.Usage(dir)
		if err != nil {
			return Disk{} // what cannot be measured is no reason to delete anything
		}
		return Disk{
			Used:  Size{int64(u.Used), int64(u.InodesUsed)},
			Total: Size{int64(u.Used + u.Free), int64(u.InodesTotal)},
		}
	}
}

// Shortage says what the disk is short of.
type Shortage struct{ Bytes, Inodes bool }

// margin is how far below a threshold, as a share of it, collecting goes on once it has begun. It is wider than
// the margin by which the node stops being busy, so that collecting never ends with the node left busy.
const margin = 0.05

// Shortage compares the disk with the thresholds, given what it was short of before.
func (c Config) Shortage(d Disk, before Shortage) Shortage {
	short := func(used, total int64, threshold float64, already bool) bool {
		if already {
			threshold *= 1 - margin
		}
		return total > 0 && 100*float64(used) >= threshold*float64(total)
	}
	return Shortage{
		Bytes:  short(d.Used.Bytes, d.Total.Bytes, c.DiskThreshold, before.Bytes),
		Inodes: short(d.Used.Inodes, d.Total.Inodes, c.InodeThreshold, before.Inodes),
	}
}

func (s Shortage) any() bool { return s.Bytes || s.Inodes }

func (s Shortage) reason() Reason {
	if s.Bytes {
		return DiskFull
	}
	return InodesFull
}

// measure adds up what a folder holds on its own filesystem, leaving out what it cannot read. It stops early
// once the size is enough.
func measure(dir string, enough func(Size) bool) Size {
	var size Size
	var device uint64
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err != nil || syscall.Lstat(path, &stat) != nil {
			return nil
		}
		if path == dir {
			device = stat.Dev
		}
		if stat.Dev != device && entry.IsDir() {
			return fs.SkipDir
		}
		size = Size{size.Bytes + stat.Blocks*blockSize, size.Inodes + 1}
		if enough(size) {
			return fs.SkipAll
		}
		return nil
	})
	return size
}
