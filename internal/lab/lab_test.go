package lab_test

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"caravan/internal/lab"
	"caravan/internal/rig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func boot(t *testing.T, count int) (lan *lab.LAN, hosts []*lab.Host) {
	t.Helper()
	rig.NeedRoot(t)
	for _, program := range lab.Programs() {
		rig.NeedProgram(t, program)
	}
	lan, err := lab.NewLAN()
	must(t, err)
	t.Cleanup(func() { must(t, lan.Close()) })
	for range count {
		hosts = append(hosts, lan.Add())
		must(t, hosts[len(hosts)-1].Boot())
	}
	return lan, hosts
}

func TestAHostHasNoWayOut(t *testing.T) {
	_, hosts := boot(t, 1)
	must(t, hosts[0].Shell(`[ "$(ip route | cut -d ' ' -f 1)" = 192.0.2.0/24 ]`))
}

func TestACutDropsOneDirectionUntilItHeals(t *testing.T) {
	lan, hosts := boot(t, 2)
	var sockets [2]*net.UDPConn
	address := func(i int) netip.AddrPort { return netip.AddrPortFrom(hosts[i].Addr, 7) }
	for i, host := range hosts {
		must(t, host.Do(func() (err error) {
			sockets[i], err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(address(i)))
			return err
		}))
		defer sockets[i].Close()
	}
	send := func(from int, text string) {
		_, err := sockets[from].WriteToUDPAddrPort([]byte(text), address(1-from))
		must(t, err)
	}
	expect := func(at int, want string) {
		t.Helper()
		buffer := make([]byte, 16)
		if n, err := sockets[at].Read(buffer); err != nil || string(buffer[:n]) != want {
			t.Fatalf("got %q, %v; want %q", buffer[:n], err, want)
		}
	}
	send(0, "before")
	expect(1, "before")
	must(t, lan.Cut(lab.Link{From: hosts[0], To: hosts[1]}))
	send(0, "lost")
	send(1, "back")
	expect(0, "back")
	must(t, lan.Heal())
	send(0, "after")
	expect(1, "after")
}

func TestAPowerCutEndsEveryProcessAndChangesTheBootID(t *testing.T) {
	_, hosts := boot(t, 1)
	host := hosts[0]
	bootID := func() string {
		id, err := os.ReadFile(host.Path("/proc/sys/kernel/random/boot_id"))
		must(t, err)
		return string(id)
	}
	before := bootID()
	if again := bootID(); again != before {
		t.Fatalf("the boot ID went from %q to %q within one boot", before, again)
	}
	daemon := exec.Command("sh", "-c", "sleep 600 & echo")
	output, err := daemon.StdoutPipe()
	must(t, errors.Join(err, host.Start(daemon)))
	_, err = bufio.NewReader(output).ReadByte()
	must(t, errors.Join(err, daemon.Wait()))
	orphans := host.Processes()
	if len(orphans) != 1 {
		t.Fatalf("want the one orphan, got %v", orphans)
	}

	must(t, host.PowerOff())
	if slices.ContainsFunc(orphans, lab.Process.Alive) {
		t.Error("a process outlived its host")
	}
	if _, err := host.DialContext(context.Background(), "tcp", "127.0.0.1:7"); !errors.Is(err, lab.ErrOff) {
		t.Errorf("a host that is off dialled: %v", err)
	}
	must(t, host.Boot())
	if bootID() == before {
		t.Error("the boot ID outlived a reboot")
	}
}

func TestAFreezeStopsEveryProcessUntilTheThaw(t *testing.T) {
	_, hosts := boot(t, 1)
	sleeper := exec.Command("sleep", "600")
	must(t, hosts[0].Start(sleeper))
	defer func() { _, _ = sleeper.Process.Kill(), sleeper.Wait() }()

	var status syscall.WaitStatus
	hosts[0].Freeze()
	if _, err := syscall.Wait4(sleeper.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || !status.Stopped() {
		t.Fatalf("not stopped: %v, %v", status, err)
	}
	hosts[0].Thaw()
	if _, err := syscall.Wait4(sleeper.Process.Pid, &status, syscall.WCONTINUED, nil); err != nil || !status.Continued() {
		t.Fatalf("not continued: %v, %v", status, err)
	}
}
