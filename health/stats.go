package health

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"

	"caravan/internal/retry"
)

const (
	// shortestWindow is the least time over which CPU use can be told: the kernel counts in hundredths of a second.
	shortestWindow = 100 * time.Millisecond
	// longestWindow is the age beyond which an earlier reading says nothing about the present.
	longestWindow = 2 * time.Minute
)

// HostStats is what the machine uses now. Its JSON is that of Nomad's /v1/client/stats.
type HostStats struct {
	Memory           MemoryStats
	CPU              []CPUStats
	CPUTicksConsumed float64 // in MHz
	DiskStats        []DiskStats
	AllocDirStats    DiskStats
	Uptime           uint64 // in seconds
	Timestamp        int64  // in nanoseconds since 1970
}

// MemoryStats is in bytes.
type MemoryStats struct{ Total, Available, Used, Free uint64 }

// CPUStats is the use of one core, in percent, except TotalTicks, which is in MHz.
type CPUStats struct {
	CPU                                          string
	User, System, Idle, TotalPercent, TotalTicks float64
}

// DiskStats is the use of one filesystem.
type DiskStats struct {
	Device, Mountpoint             string
	Size, Used, Available          uint64
	UsedPercent, InodesUsedPercent float64
}

// Meter measures the machine when asked, and costs nothing in between. It is safe for concurrent use.
type Meter struct {
	dataDir  string
	totalMHz int

	mu   sync.Mutex
	last cpuReading
}

type cpuReading struct {
	at    time.Time
	cores []cpu.TimesStat
}

// NewMeter returns a meter for a machine whose cores together have totalMHz.
func NewMeter(dataDir string, totalMHz int) *Meter {
	return &Meter{dataDir: dataDir, totalMHz: totalMHz}
}

// Stats measures the machine. CPU use is that since the last call, if there was a recent one;
// otherwise Stats watches for a tenth of a second.
func (m *Meter) Stats(ctx context.Context) (*HostStats, error) {
	cores, err := m.cpuStats(ctx)
	if err != nil {
		return nil, fmt.Errorf("measure the CPU: %w", err)
	}
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("measure the memory: %w", err)
	}
	data, err := diskStats(disk.PartitionStat{Mountpoint: m.dataDir})
	if err != nil {
		return nil, fmt.Errorf("measure the disk of %s: %w", m.dataDir, err)
	}
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // it fails only for a bad pointer
	stats := &HostStats{
		Memory:        MemoryStats{memory.Total, memory.Available, memory.Used, memory.Free},
		CPU:           cores,
		DiskStats:     allDiskStats(),
		AllocDirStats: data,
		Uptime:        uint64(system.Uptime),
		Timestamp:     time.Now().UnixNano(),
	}
	for _, core := range cores {
		stats.CPUTicksConsumed += core.TotalTicks
	}
	return stats, nil
}

func (m *Meter) cpuStats(ctx context.Context) ([]CPUStats, error) {
	m.mu.Lock()
	before := m.last
	m.mu.Unlock()
	var err error
	if time.Since(before.at) > longestWindow {
		before, err = readCPU()
		if err != nil {
			return nil, err
		}
	}
	if err := retry.Sleep(ctx, shortestWindow-time.Since(before.at)); err != nil {
		return nil, err
	}
	after, err := readCPU()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	m.last = after
	m.mu.Unlock()

	stats := make([]CPUStats, min(len(before.cores), len(after.cores)))
	for i := range stats {
		stats[i] = coreStats(before.cores[i], after.cores[i], float64(m.totalMHz)/float64(len(stats)))
	}
	return stats, nil
}

func readCPU() (cpuReading, error) {
	cores, err := cpu.Times(true)
	return cpuReading{time.Now(), cores}, err
}

func coreStats(before, after cpu.TimesStat, mhz float64) CPUStats {
	user := max(0, after.User+after.Nice-before.User-before.Nice)
	system := max(0, after.System+after.Irq+after.Softirq-before.System-before.Irq-before.Softirq)
	idle := max(0, after.Idle+after.Iowait-before.Idle-before.Iowait)
	stolen := max(0, after.Steal-before.Steal)
	all := user + system + idle + stolen
	if all == 0 {
		return CPUStats{CPU: after.CPU, Idle: 100}
	}
	busy := (all - idle) / all
	return CPUStats{after.CPU, 100 * user / all, 100 * system / all, 100 * idle / all, 100 * busy, mhz * busy}
}

// allDiskStats has one entry for each device that can be read, however often it is mounted.
func allDiskStats() []DiskStats {
	mounts, _ := disk.Partitions(false)
	all := []DiskStats{}
	for _, mount := range mounts {
		if slices.ContainsFunc(all, func(d DiskStats) bool { return d.Device == mount.Device }) {
			continue
		}
		if stats, err := diskStats(mount); err == nil {
			all = append(all, stats)
		}
	}
	return all
}

func diskStats(mount disk.PartitionStat) (DiskStats, error) {
	u, err := disk.Usage(mount.Mountpoint)
	if err != nil {
		return DiskStats{}, err
	}
	return DiskStats{mount.Device, mount.Mountpoint, u.Total, u.Used, u.Free, u.UsedPercent, u.InodesUsedPercent}, nil
}
