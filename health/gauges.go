package health

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	megabyte = 1 << 20
	// namesShown bounds a cause, which is sent to every peer.
	namesShown = 5
)

// gauge is how near the readings are to one condition.
type gauge struct {
	level float64 // 1 at the threshold
	// subject completes the cause. It holds no measured figure, or every sample would be news.
	subject string
	// since is when the trouble began, if the readings say. Otherwise that is when it was first seen.
	since time.Time
}

func diskFull(c *Config, r *Readings) gauge {
	return withDiskUsers(scarcity(r.Disk, min(r.Disk.percent(c.DiskFreePercent), float64(c.DiskFreeMB)*megabyte)), r)
}

func withDiskUsers(g gauge, r *Readings) gauge {
	if r.DiskUsers != "" {
		g.subject = "; " + r.DiskUsers + " (see `agent volume status`)"
	}
	return g
}

func inodesFull(c *Config, r *Readings) gauge {
	return scarcity(r.Inodes, r.Inodes.percent(c.InodesFreePercent))
}

func memoryLow(c *Config, r *Readings) gauge {
	return scarcity(r.Memory, min(r.Memory.percent(c.MemoryFreePercent), float64(c.MemoryFreeMB)*megabyte))
}

func diskHigh(c *Config, r *Readings) gauge {
	return withDiskUsers(gauge{level: r.Disk.usedPercent() / c.DiskUsedPercent}, r)
}

func inodesHigh(c *Config, r *Readings) gauge {
	return gauge{level: r.Inodes.usedPercent() / c.InodesUsedPercent}
}

func memoryStall(c *Config, r *Readings) gauge {
	return gauge{level: r.MemoryStall / c.MemoryStallPercent}
}

func startQueue(c *Config, r *Readings) gauge {
	return gauge{level: float64(r.QueuedStarts) / float64(c.QueuedStarts)}
}

func ioStall(c *Config, r *Readings) gauge           { return gauge{level: r.IOStall / c.IOStallPercent} }
func storeSlow(c *Config, r *Readings) gauge         { return gauge{level: commitLevel(c, r)} }
func storeFailing(_ *Config, r *Readings) gauge      { return stated(r.CommitError) }
func limitsOff(_ *Config, r *Readings) gauge         { return stated(r.LimitsOff) }
func gcFailing(_ *Config, r *Readings) gauge         { return stated(listed(r.GCProblems)) }
func workHeld(_ *Config, r *Readings) gauge          { return stated(listed(r.Held)) }
func dataAwaited(_ *Config, r *Readings) gauge       { return stated(listed(r.HeldForData)) }
func dataUnreadable(_ *Config, r *Readings) gauge    { return stated(r.DataUnreadable) }
func peersWrongKey(_ *Config, r *Readings) gauge     { return stated(listed(r.WrongKey)) }
func peersIncompatible(_ *Config, r *Readings) gauge { return stated(listed(r.Incompatible)) }
func peersUnreachable(_ *Config, r *Readings) gauge  { return stated(listed(r.Unreachable)) }
func driverUnhealthy(_ *Config, r *Readings) gauge   { return stated(listed(r.UnhealthyDrivers)) }
func stateSetAside(_ *Config, r *Readings) gauge     { return stated(listed(r.SetAside)) }

func commitLevel(c *Config, r *Readings) float64 {
	return float64(r.CommitTime.Milliseconds()) / float64(c.SlowCommitMS)
}

func gcBacklog(_ *Config, r *Readings) gauge {
	if r.GCBehind.IsZero() {
		return gauge{}
	}
	return gauge{level: 1, since: r.GCBehind}
}

// clockSkew names the peers within the margin too, so that one that hovers at the threshold does not come and go.
func clockSkew(c *Config, r *Readings) gauge {
	var worst float64
	var peers []string
	for peer, skew := range r.ClockSkew {
		level := skew.Abs().Seconds() / float64(c.ClockSkewSeconds)
		worst = max(worst, level)
		if level >= 0.5 {
			peers = append(peers, peer)
		}
	}
	return gauge{level: worst, subject: listed(peers)}
}

// scarcity reaches the threshold when no more than floor is free.
func scarcity(s Supply, floor float64) gauge {
	switch {
	case s == Supply{}:
		return gauge{}
	case s.Free == 0:
		return gauge{level: 1}
	default:
		return gauge{level: floor / float64(s.Free)}
	}
}

// stated is the gauge of a trouble that is either there or not.
func stated(subject string) gauge {
	if subject == "" {
		return gauge{}
	}
	return gauge{level: 1, subject: subject}
}

func listed(names []string) string {
	if len(names) == 0 {
		return ""
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) <= namesShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesShown], ", "), len(names)-namesShown)
}
