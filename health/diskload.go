package health

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// stallWindow is the time over which the kernel averages a stall.
const stallWindow = 10 * time.Second

// diskLoad follows how much of the time the busiest disk is at work.
//
// The kernel's figure for I/O stalls cannot be trusted alone. A program that waits in io_uring, even for a client or a
// timer, counts as waiting for I/O. On a quiet machine that reads as a stall of nearly 100%, and the idlest node
// would be ranked last. But tasks cannot wait for a disk longer than the disk works.
type diskLoad struct {
	read    time.Time
	disks   map[string]diskCounters
	percent float64 // averaged as the kernel averages a stall
}

type diskCounters struct {
	inFlight int
	worked   time.Duration
}

// confirm returns as much of a stall as the disks can account for. It calls diskstats only if there is one.
func (l *diskLoad) confirm(stall float64, now time.Time, diskstats func() string) float64 {
	if stall == 0 {
		*l = diskLoad{}
		return 0
	}
	disks, elapsed := parseDiskstats(diskstats()), now.Sub(l.read)
	var busiest time.Duration
	for name, before := range l.disks {
		worked := disks[name].worked - before.worked
		if worked == 0 && before.inFlight > 0 && disks[name].inFlight > 0 {
			worked = elapsed // older kernels count only when a request starts or ends, which on a hung disk none does
		}
		busiest = max(busiest, min(worked, elapsed))
	}
	if elapsed > 0 {
		kept := math.Exp(-elapsed.Seconds() / stallWindow.Seconds())
		l.percent = kept*l.percent + (1-kept)*100*busiest.Seconds()/elapsed.Seconds()
	}
	l.read, l.disks = now, disks
	return min(stall, l.percent)
}

// parseDiskstats reads /proc/diskstats. gopsutil would also open udev's files for each disk.
func parseDiskstats(text string) map[string]diskCounters {
	const name, inFlight, workedMS = 2, 11, 12
	disks := map[string]diskCounters{}
	for line := range strings.Lines(text) {
		if f := strings.Fields(line); len(f) > workedMS {
			requests, _ := strconv.Atoi(f[inFlight])
			ms, _ := strconv.ParseInt(f[workedMS], 10, 64)
			disks[f[name]] = diskCounters{requests, time.Duration(ms) * time.Millisecond}
		}
	}
	return disks
}
