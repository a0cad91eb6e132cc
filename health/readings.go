package health

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"
)

// Readings is all that conditions are judged by.
type Readings struct {
	Sample
	Facts
	// CommitError is why the latest commit failed, or "".
	CommitError string
	// CommitTime is the shorter of the two latest commits, so that one hiccup counts for nothing.
	CommitTime time.Duration
}

// Facts is what the agent knows and the host does not. The zero value means that all is well.
// Slices and maps are replaced whole, never changed.
type Facts struct {
	// GCBehind is since when GC has had a backlog, and GCBacklog how many things are in it.
	GCBehind     time.Time
	GCBacklog    int
	QueuedStarts int
	// GCProblems says what could not be deleted.
	GCProblems []string
	// UnhealthyDrivers says what is wrong with each driver that was detected but does not work.
	UnhealthyDrivers []string
	// LimitsOff says why the resource limits of tasks are not enforced.
	LimitsOff string
	// ClockSkew is how far each peer's clock is from this node's, by the peer's name.
	ClockSkew map[string]time.Duration
	// These hold the names of peers, or their addresses where no name is known.
	Unreachable, WrongKey, Incompatible []string
	// SetAside names the records and state files that could not be read.
	SetAside []string
	// Held names the jobs with work that waits for a majority, and HeldForData those that wait for their data.
	Held, HeldForData []string
	// DataUnreadable says why some folder of data cannot be told to be any job's or volume's.
	DataUnreadable string
	// DiskUsers says whose data takes most of the disk. It is set only while that is filling.
	DiskUsers string
}

// Sample is one look at the host. The zero value is a host that reports nothing, and so has no trouble.
type Sample struct {
	Disk, Inodes Supply // of the filesystem that holds the data folder
	Memory       Supply
	// The stalls are in percent of the last ten seconds.
	MemoryStall, IOStall float64
}

// Supply is how much of something is taken, and how much could still be had.
type Supply struct{ Used, Free uint64 }

// usedPercent leaves out what is neither used nor to be had, such as the blocks kept for root, as df does.
func (s Supply) usedPercent() float64 {
	if s == (Supply{}) {
		return 0
	}
	return 100 * float64(s.Used) / float64(s.Used+s.Free)
}

// percent returns that share of the whole.
func (s Supply) percent(p float64) float64 { return float64(s.Used+s.Free) * p / 100 }

// Sampler looks at the host.
type Sampler func() Sample

// HostSampler returns the sampler of the real host. What it cannot read it leaves at zero: not every kernel
// reports stalls, and a data folder that is gone shows as a failing store. It is for one goroutine.
func HostSampler(dataDir string) Sampler {
	var disks diskLoad
	return func() Sample {
		s := Sample{MemoryStall: readStall("/proc/pressure/memory")}
		s.IOStall = disks.confirm(readStall("/proc/pressure/io"), time.Now(), func() string { return readText("/proc/diskstats") })
		if d, err := disk.Usage(dataDir); err == nil {
			s.Disk = Supply{d.Used, d.Free}
			if d.InodesTotal > 0 {
				s.Inodes = Supply{d.InodesUsed, d.InodesFree}
			}
		}
		if m, err := mem.VirtualMemory(); err == nil {
			s.Memory = Supply{m.Total - min(m.Available, m.Total), m.Available}
		}
		return s
	}
}

func readStall(path string) float64 {
	text, _ := os.ReadFile(path)
	return parseStall(text)
}

// parseStall reads "full avg10=1.25" from one of the kernel's pressure files.
func parseStall(text []byte) float64 {
	_, text, _ = bytes.Cut(text, []byte("full avg10="))
	figure, _, _ := bytes.Cut(text, []byte(" "))
	stall, _ := strconv.ParseFloat(string(figure), 64)
	return stall
}
