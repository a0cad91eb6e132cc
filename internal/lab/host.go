package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
)

// ErrOff means that a host is switched off.
var ErrOff = errors.New("the host is switched off")

// Host is a machine with its own network, processes, mounts and boot ID. It shares the real machine's files.
// One goroutine at a time may switch it on and off, while any may use it.
type Host struct {
	// Addr is the address of its eth0, from the next boot on.
	Addr netip.Addr
	// Disk, if it is set, slows down the commands that Start starts from then on.
	Disk *SlowDisk

	lan        *LAN
	number     uint8
	namespaces atomic.Pointer[namespaces]
}

// The kernel's boot ID and stall figures would be the same on every host, so the first is replaced and the others
// are hidden.
const bootScript = `
	mount --make-rprivate /
	mount -t proc proc /proc
	id=$(mktemp)
	cat /proc/sys/kernel/random/uuid > "$id"
	chmod 444 "$id"
	mount --bind "$id" /proc/sys/kernel/random/boot_id
	rm "$id"
	[ ! -d /proc/pressure ] || mount -t tmpfs none /proc/pressure
	ip link set lo up`

// Boot switches the host on. It runs nothing yet.
func (h *Host) Boot() error {
	if h.On() {
		return errors.New("the host is on already")
	}
	s, err := newNamespaces(syscall.CLONE_NEWNET|syscall.CLONE_NEWPID|syscall.CLONE_NEWNS, bootScript)
	if err != nil {
		return err
	}
	// The hardware address stays the same, so that the neighbours' caches hold across a reboot.
	err = h.lan.hub.shell(`ip link add "$1" up master switch type veth peer name eth0 address "$2" netns "$3"`,
		h.port(), fmt.Sprintf("02:00:00:00:00:%02x", h.number), strconv.Itoa(s.pid()))
	if err == nil {
		err = s.shell(`ip address add "$1/24" dev eth0; ip link set eth0 up`, h.Addr.String())
	}
	if err != nil {
		s.close()
		return err
	}
	h.namespaces.Store(s)
	return nil
}

// port names the switch's end of the host's cable.
func (h *Host) port() string { return "port" + strconv.Itoa(int(h.number)) }

// On reports whether the host is switched on.
func (h *Host) On() bool { return h.namespaces.Load() != nil }

// PowerOff ends every process on the host and undoes its mounts. The cable goes first, so that its peers hear
// nothing more, not even a reset. What was written but not synced is kept, unlike in a real power cut.
func (h *Host) PowerOff() error {
	s := h.namespaces.Swap(nil)
	if s == nil {
		return nil
	}
	defer s.close()
	return h.lan.hub.shell(`ip link delete "$1"`, h.port())
}

func (h *Host) with(use func(*namespaces) error) error {
	if s := h.namespaces.Load(); s != nil {
		return use(s)
	}
	return ErrOff
}

// Start starts a command on the host, as a child of this process. The caller must be waiting for it by the time
// of PowerOff, which returns only when every process has been collected. Without a Dir it runs in the root folder.
func (h *Host) Start(cmd *exec.Cmd) error {
	return h.Do(func() error {
		if h.Disk != nil {
			if err := h.Disk.slowDown(); err != nil {
				return err
			}
		}
		return cmd.Start()
	})
}

// Do calls f on the host: the files and sockets that f opens are the host's. Goroutines that it starts are not.
func (h *Host) Do(f func() error) error {
	return h.with(func(s *namespaces) error { return s.do(f) })
}

// Shell runs a script on the host, until its first command that fails.
func (h *Host) Shell(script string, args ...string) error {
	return h.with(func(s *namespaces) error { return s.shell(script, args...) })
}

// DialContext connects from the host to an IP address and port. It suits an http.Transport.
func (h *Host) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.with(func(s *namespaces) error {
		conn, err = s.dial(ctx, network, address)
		return err
	})
	return conn, err
}

// Path returns the name by which an absolute path is reached through the host's own mounts, for this boot.
func (h *Host) Path(path string) string {
	if s := h.namespaces.Load(); s != nil {
		return fmt.Sprintf("/proc/%d/root%s", s.pid(), path)
	}
	return path
}

// Processes returns what runs on the host, apart from the two processes that keep it in being.
func (h *Host) Processes() []Process {
	s := h.namespaces.Load()
	if s == nil {
		return nil
	}
	own := Process{PID: s.pid()}.Link("ns/pid")
	input := Process{PID: s.pid()}.Link("fd/0")
	return Processes(func(p Process) bool { return p.Link("ns/pid") == own && p.Link("fd/0") != input })
}

// Freeze stops every process on the host until Thaw. Its kernel still acknowledges packets.
func (h *Host) Freeze() {
	// A process may fork between the listing and the signal, so this goes on until it finds no new one.
	frozen := map[int]bool{}
	for before := -1; before < len(frozen); {
		before = len(frozen)
		for _, p := range h.Processes() {
			p.Signal(syscall.SIGSTOP)
			frozen[p.PID] = true
		}
	}
}

// Thaw lets a frozen host go on.
func (h *Host) Thaw() {
	for _, p := range h.Processes() {
		p.Signal(syscall.SIGCONT)
	}
}
