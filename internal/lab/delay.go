package lab

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// offloadHeader is the size of the virtio_net_hdr before each frame. With it a frame may be a whole burst of TCP,
	// with no checksum yet, as on a veth.
	offloadHeader = 10
	largestFrame  = offloadHeader + 128<<10
	// framesInFlight is far more than TCP's largest window holds.
	framesInFlight = 16 << 10
)

type delayedFrame struct {
	bytes []byte
	due   time.Time
}

// Delay makes each frame between the hosts that are on arrive this much later, until stop is called. Not every kernel
// has netem, so the hosts are taken off the switch, and this process carries their frames. No cut applies to those.
func (l *LAN) Delay(by time.Duration) (stop func(), err error) {
	var carrying sync.WaitGroup
	ports := map[uint8]*os.File{}
	stop = func() {
		for _, port := range ports {
			port.Close()
		}
		carrying.Wait()
	}
	for _, h := range l.hosts {
		err := errors.Join(l.hub.shell(`ip link set "$1" nomaster`, h.port()), l.hub.do(func() (err error) {
			ports[h.number], err = openPort(h.port())
			return err
		}))
		if err != nil {
			stop()
			return nil, err
		}
	}
	for from, port := range ports {
		cable := make(chan delayedFrame, framesInFlight)
		carrying.Go(func() {
			defer close(cable)
			for buffer := make([]byte, largestFrame); ; {
				size, err := port.Read(buffer)
				if err != nil {
					return
				}
				cable <- delayedFrame{bytes.Clone(buffer[:size]), time.Now().Add(by)}
			}
		})
		carrying.Go(func() {
			for frame := range cable {
				time.Sleep(time.Until(frame.due))
				address := frame.bytes[offloadHeader:][:6] // a host's ends with its number
				for number, to := range ports {
					if toAll := address[0]&1 == 1; number != from && (toAll || number == address[5]) {
						_, _ = to.Write(frame.bytes) // a network may lose it
					}
				}
			}
		})
	}
	return stop, nil
}

// openPort returns a packet socket that reads all that arrives at an interface, and writes to it.
func openPort(name string) (*os.File, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	return os.NewFile(uintptr(fd), name), errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: link.Index}),
	)
}
