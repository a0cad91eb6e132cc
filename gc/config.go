package gc

import (
	"errors"
	"fmt"
	"time"
)

// Config says when alloc folders are collected. Raising a threshold keeps logs longer and leaves less room.
type Config struct {
	MaxAllocs      int           // gc_max_allocs: folders of ended allocs
	MaxAge         time.Duration // gc_max_age: since the alloc ended
	DiskThreshold  float64       // gc_disk_usage_threshold, in percent
	InodeThreshold float64       // gc_inode_usage_threshold, in percent
	Interval       time.Duration // gc_interval: between looks when nothing else prompts one
	Parallel       int           // gc_parallel_destroys: one core is always left alone, if there are two
}

// week is how long the files of an ended alloc are kept by default.
const week = 7 * 24 * time.Hour

// DefaultConfig keeps files for a week while the disk has room. The count only bounds the work of each look.
func DefaultConfig() Config {
	return Config{
		MaxAllocs: 5000, MaxAge: week, DiskThreshold: 80, InodeThreshold: 70,
		Interval: time.Minute, Parallel: 2,
	}
}

// Validate names every setting that is out of range.
func (c Config) Validate() error {
	var errs []error
	need := func(holds bool, name string, value any, want string) {
		if !holds {
			errs = append(errs, fmt.Errorf("%s is %v, but must be %s", name, value, want))
		}
	}
	need(c.MaxAllocs >= 0, "gc_max_allocs", c.MaxAllocs, "0 or more")
	need(c.MaxAge > 0, "gc_max_age", c.MaxAge, "above 0")
	need(c.DiskThreshold > 0 && c.DiskThreshold <= 100, "gc_disk_usage_threshold", c.DiskThreshold, "above 0 and at most 100")
	need(c.InodeThreshold > 0 && c.InodeThreshold <= 100, "gc_inode_usage_threshold", c.InodeThreshold, "above 0 and at most 100")
	need(c.Interval >= time.Second, "gc_interval", c.Interval, "1s or more")
	need(c.Parallel > 0, "gc_parallel_destroys", c.Parallel, "1 or more")
	return errors.Join(errs...)
}
