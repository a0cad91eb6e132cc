package health

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"

	"caravan/model"
)

// assumedMHz is the speed of a core that reports none, as on many ARM boards and virtual machines.
const assumedMHz = 1000

// Overrides is what the operator says about the machine. A zero field is left to detection.
type Overrides struct {
	Interface string // network_interface
	CPU       int    // cpu_total_compute, in MHz
	MemoryMB  int    // memory_total_mb
	DiskMB    int    // disk_total_mb
}

// Machine is what a machine is and has.
type Machine struct {
	// Attributes is under Nomad's names. It is the caller's to add to.
	Attributes map[string]string
	Total      model.Resources
	CoreIDs    []int
	BootID     string
	Address    netip.Addr // of the default host network
}

// Fingerprint describes this machine, and the disk of dataDir, which must exist. It starts no process and
// sends no packet.
func Fingerprint(dataDir string, given Overrides) (*Machine, error) {
	m := &Machine{Attributes: systemAttributes()}
	if err := m.addCPU(given.CPU); err != nil {
		return nil, fmt.Errorf("detect the CPU: %w", err)
	}
	if err := m.addMemory(given.MemoryMB); err != nil {
		return nil, fmt.Errorf("detect the memory: %w", err)
	}
	if err := m.addDisk(dataDir, given.DiskMB); err != nil {
		return nil, fmt.Errorf("measure the disk of %s: %w", dataDir, err)
	}
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, fmt.Errorf("read the boot ID: %w", err)
	}
	m.BootID = strings.TrimSpace(string(bootID))
	m.Address, err = Address(given.Interface, netip.Prefix{})
	if err != nil {
		return nil, err
	}
	m.Attributes["unique.network.ip-address"] = m.Address.String()
	return m, nil
}

func (m *Machine) addCPU(given int) error {
	cores, err := cpu.Info()
	if err != nil {
		return err
	}
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(os.Getpid(), &allowed); err != nil {
		return err
	}
	for id, count := 0, allowed.Count(); len(m.CoreIDs) < count; id++ {
		if allowed.IsSet(id) {
			m.CoreIDs = append(m.CoreIDs, id)
		}
	}
	m.Total.Cores = len(m.CoreIDs)
	m.Total.CPU = cmp.Or(given, compute(cores, m.CoreIDs))
	maps.Copy(m.Attributes, map[string]string{
		"cpu.arch":            runtime.GOARCH,
		"cpu.numcores":        strconv.Itoa(m.Total.Cores),
		"cpu.reservablecores": strconv.Itoa(m.Total.Cores),
		"cpu.totalcompute":    strconv.Itoa(m.Total.CPU),
		"cpu.usablecompute":   strconv.Itoa(m.Total.CPU),
	})
	if len(cores) > 0 && cores[0].ModelName != "" {
		m.Attributes["cpu.modelname"] = cores[0].ModelName
	}
	if len(cores) > 0 && cores[0].Mhz >= 1 {
		m.Attributes["cpu.frequency"] = strconv.Itoa(int(cores[0].Mhz))
	}
	return nil
}

// compute adds up the speeds of the given cores, which need not be alike.
func compute(cores []cpu.InfoStat, ids []int) int {
	speeds := make(map[int]int, len(cores))
	for _, core := range cores {
		speeds[int(core.CPU)] = int(core.Mhz)
	}
	total := 0
	for _, id := range ids {
		total += cmp.Or(speeds[id], assumedMHz)
	}
	return total
}

func (m *Machine) addMemory(givenMB int) error {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return err
	}
	total := cmp.Or(uint64(givenMB)*megabyte, memory.Total)
	m.Total.MemoryMB = int(total / megabyte)
	m.Attributes["memory.totalbytes"] = strconv.FormatUint(total, 10)
	return nil
}

// addDisk takes the size of the filesystem and not its free space, which would count what running allocs
// have written a second time whenever the agent restarts.
func (m *Machine) addDisk(dataDir string, givenMB int) error {
	usage, err := disk.Usage(dataDir)
	if err != nil {
		return err
	}
	total := cmp.Or(uint64(givenMB)*megabyte, usage.Total)
	m.Total.DiskMB = int(total / megabyte)
	m.Attributes["unique.storage.bytestotal"] = strconv.FormatUint(total, 10)
	if mounts, err := disk.Partitions(true); err == nil {
		m.Attributes["unique.storage.volume"] = mountOf(dataDir, mounts).Device
	}
	return nil
}
