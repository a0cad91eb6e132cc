package lab

import "strconv"

// Throttle limits how fast the host can send, until it is switched off. It needs tc on the PATH.
func (h *Host) Throttle(megabitsPerSecond int) error {
	return h.Shell(`tc qdisc replace dev eth0 root tbf rate "$1"mbit burst 256k latency 50ms`, strconv.Itoa(megabitsPerSecond))
}
