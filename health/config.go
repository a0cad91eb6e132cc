package health

import (
	"errors"
	"fmt"
)

// Config holds the thresholds of the conditions. Decode a health block over DefaultConfig.
// Raising a threshold lets the node take work for longer before it tells its peers to look elsewhere,
// except for the critical ones, which say how much must stay free.
type Config struct {
	// The disk is critical when less is free than both of these, so that a large one is not written off
	// with hundreds of gigabytes to spare. The same goes for memory.
	DiskFreePercent   float64 `hcl:"disk_free_percent,optional"`
	DiskFreeMB        int     `hcl:"disk_free_mb,optional"`
	MemoryFreePercent float64 `hcl:"memory_free_percent,optional"`
	MemoryFreeMB      int     `hcl:"memory_free_mb,optional"`
	InodesFreePercent float64 `hcl:"inodes_free_percent,optional"`

	// The stalls are the share of the last ten seconds in which every task was kept waiting.
	MemoryStallPercent float64 `hcl:"memory_stall_percent,optional"`
	IOStallPercent     float64 `hcl:"io_stall_percent,optional"`

	SlowCommitMS     int `hcl:"slow_commit_ms,optional"`
	QueuedStarts     int `hcl:"queued_starts,optional"`
	ClockSkewSeconds int `hcl:"clock_skew_seconds,optional"`

	// These are no settings of their own: they are GC's thresholds, past which the node is busy.
	DiskUsedPercent   float64
	InodesUsedPercent float64
}

// DefaultConfig returns thresholds that suit a small board and a large server alike.
func DefaultConfig() Config {
	return Config{
		DiskFreePercent: 5, DiskFreeMB: 10240,
		MemoryFreePercent: 4, MemoryFreeMB: 1024,
		InodesFreePercent:  2,
		MemoryStallPercent: 10, IOStallPercent: 50,
		SlowCommitMS: 1000, QueuedStarts: 64, ClockSkewSeconds: 30,
		DiskUsedPercent: 80, InodesUsedPercent: 70,
	}
}

// Validate names every setting that is out of range.
func (c Config) Validate() error {
	return errors.Join(
		checkPercent("disk_free_percent", c.DiskFreePercent, 50),
		checkPercent("memory_free_percent", c.MemoryFreePercent, 50),
		checkPercent("inodes_free_percent", c.InodesFreePercent, 50),
		checkPercent("memory_stall_percent", c.MemoryStallPercent, 100),
		checkPercent("io_stall_percent", c.IOStallPercent, 100),
		checkPositive("disk_free_mb", c.DiskFreeMB),
		checkPositive("memory_free_mb", c.MemoryFreeMB),
		checkPositive("slow_commit_ms", c.SlowCommitMS),
		checkPositive("queued_starts", c.QueuedStarts),
		checkPositive("clock_skew_seconds", c.ClockSkewSeconds),
	)
}

func checkPercent(name string, value, most float64) error {
	if value > 0 && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %g, but must be above 0 and at most %g", name, value, most)
}

func checkPositive(name string, value int) error {
	if value > 0 {
		return nil
	}
	return fmt.Errorf("%s is %d, but must be above 0", name, value)
}
