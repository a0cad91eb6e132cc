package health

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/cpu"
)

func TestFingerprint(t *testing.T) {
	dir := t.TempDir()
	m, err := Fingerprint(dir, Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{
		"cpu.arch", "cpu.numcores", "cpu.totalcompute", "kernel.name", "kernel.version", "memory.totalbytes", "os.name",
		"unique.hostname", "unique.network.ip-address", "unique.storage.bytestotal", "unique.storage.volume",
	} {
		if m.Attributes[name] == "" {
			t.Errorf("no %s", name)
		}
	}
	if len(m.CoreIDs) != runtime.NumCPU() || m.Total.CPU <= 0 || m.Total.MemoryMB <= 0 || len(m.BootID) != 36 {
		t.Errorf("got %+v", m)
	}

	if err := os.WriteFile(filepath.Join(dir, "data"), make([]byte, 8<<20), 0o600); err != nil {
		t.Fatal(err)
	}
	again, err := Fingerprint(dir, Overrides{Interface: "lo", CPU: 8000, MemoryMB: 16000})
	if err != nil {
		t.Fatal(err)
	}
	if again.Total.DiskMB != m.Total.DiskMB {
		t.Errorf("writing data took the disk from %d to %d MB", m.Total.DiskMB, again.Total.DiskMB)
	}
	if again.Total.CPU != 8000 || again.Total.MemoryMB != 16000 || !again.Address.IsLoopback() {
		t.Errorf("with overrides, got %+v", again)
	}
}

func TestCoresWithoutAFrequencyStillCount(t *testing.T) {
	if got := compute([]cpu.InfoStat{{CPU: 0}, {CPU: 1, Mhz: 1800}}, []int{0, 1, 2}); got != 1800+2*assumedMHz {
		t.Errorf("got %d MHz", got)
	}
}

func TestChooseAddress(t *testing.T) {
	all := []LocalAddress{
		{Device: "lo", IP: netip.MustParseAddr("127.0.0.1")}, {Device: "docker0", IP: netip.MustParseAddr("172.17.0.1")},
		{Device: "eth0", IP: netip.MustParseAddr("2001:db8::1")}, {Device: "eth0", IP: netip.MustParseAddr("192.0.2.11")},
		{Device: "eth0", IP: netip.MustParseAddr("192.0.2.12")},
	}
	preferred := defaultInterface("Iface Destination Gateway Flags RefCnt Use Metric Mask\n" +
		"docker0 000011AC 00000000 0001 0 0 0 0000FFFF\neth0 00000000 010200C0 0003 0 0 0 00000000\n")
	for _, c := range []struct{ name, cidr, want string }{
		{"", "", "192.0.2.11 192.0.2.12 172.17.0.1"},
		{"eth0", "", "192.0.2.11 192.0.2.12"},
		{"", "192.0.2.12/32", "192.0.2.12"},
		{"docker0", "", "172.17.0.1"},
		{"", "2001:db8::/32", "2001:db8::1"},
		{"eth9", "", `no address on interface "eth9"; it has lo 127.0.0.1`},
		{"eth0", "10.0.0.0/8", `no address on interface "eth0" in 10.0.0.0/8`},
	} {
		within, _ := netip.ParsePrefix(c.cidr)
		got, err := chooseAddresses(all, c.name, within, preferred)
		if fmt.Sprint(got) != "["+c.want+"]" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestHostSample(t *testing.T) {
	if s := HostSampler(t.TempDir())(); s.Disk.Free == 0 || s.Memory.Free == 0 || s.Memory.Used == 0 {
		t.Errorf("got %+v", s)
	}
	if got := parseStall([]byte("some avg10=9.00 avg60=1.00 total=7\nfull avg10=4.25 avg60=0.50 total=3\n")); got != 4.25 {
		t.Errorf("stall is %v, want 4.25", got)
	}
}

func TestStats(t *testing.T) {
	s, err := NewMeter(t.TempDir(), 1000).Stats(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if len(s.CPU) == 0 || s.CPUTicksConsumed > 1001 || s.Memory.Total == 0 || s.AllocDirStats.Size == 0 {
		t.Errorf("got %+v", s)
	}
	got := coreStats(cpu.TimesStat{User: 5}, cpu.TimesStat{User: 7, System: 1, Idle: 1}, 2000)
	if want := (CPUStats{User: 50, System: 25, Idle: 25, TotalPercent: 75, TotalTicks: 1500}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func BenchmarkFingerprint(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		if _, err := Fingerprint(dir, Overrides{}); err != nil {
			b.Fatal(err)
		}
	}
}
