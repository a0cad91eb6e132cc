package scale

import (
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

// BenchmarkIdle watches 50 agents that have nothing to do.
func BenchmarkIdle(b *testing.B) {
	const calming, watched = 15 * time.Second, 20 * time.Second
	count := sized(50)
	sentBytes := ownLoopback(b)
	c := harness.Loopback(b, count)
	for i, n := range c.Nodes {
		// One at a time, since they share the cores that fifty machines would have one each of.
		n.Start()
		harness.Until(b, n.Name+" to join", func() error { return n.Sees(i + 1) })
	}
	own := footprintOf(b, c)
	time.Sleep(calming)
	cpu, sent := own.cpu(), sentBytes()
	time.Sleep(watched)
	report(b, 100*(own.cpu()-cpu).Seconds()/watched.Seconds(), "%core")
	// Each byte is sent by one agent and received by another.
	report(b, 2*float64(sentBytes()-sent)/1000/watched.Seconds()/float64(count), "KB/s/agent")
	report(b, own.memoryMB()/float64(count), "MB/agent")
}

// ownLoopback puts this goroutine, and the processes that it starts, on a network of their own.
func ownLoopback(b *testing.B) (sentBytes func() uint64) {
	b.Helper()
	rig.NeedRoot(b)
	runtime.LockOSThread() // for good, so that the thread ends with the benchmark
	harness.Must(b, unix.Unshare(unix.CLONE_NEWNET))
	loopback := func() netlink.Link {
		link, err := netlink.LinkByName("lo")
		harness.Must(b, err)
		return link
	}
	harness.Must(b, netlink.LinkSetUp(loopback()))
	return func() uint64 { return loopback().Attrs().Statistics.TxBytes }
}
