package sim

import (
	"sync"
	"time"

	"caravan/sim/simnet"
)

// Partition cuts some nodes off from all others, until heal is called.
func (w *World) Partition(side ...*Node) (heal func()) { return w.Cut(side, w.Others(side...)) }

// Cut keeps two sets of nodes from hearing each other, until heal is called. The rest may still reach both.
func (w *World) Cut(these, those []*Node) (heal func()) {
	w.history.add("", "FAULT: %v and %v cannot hear each other", these, those)
	return w.sever(append(pairs(these, those), pairs(those, these)...))
}

// CutOneWay drops what some nodes send to some others, until heal is called.
func (w *World) CutOneWay(senders, receivers []*Node) (heal func()) {
	w.history.add("", "FAULT: %v cannot hear %v", receivers, senders)
	return w.sever(pairs(senders, receivers))
}

func pairs(senders, receivers []*Node) (all [][2]*Node) {
	for _, from := range senders {
		for _, to := range receivers {
			all = append(all, [2]*Node{from, to})
		}
	}
	return all
}

func (w *World) sever(cut [][2]*Node) (heal func()) {
	var paths []simnet.Path
	w.mu.Lock()
	defer w.mu.Unlock()
	w.troubles++
	for _, pair := range cut {
		paths = append(paths, simnet.Path{From: pair[0].host, To: pair[1].host})
		w.severed[pair]++
	}
	mend, began := w.Network.Cut(paths...), time.Since(w.history.began)
	return sync.OnceFunc(func() {
		w.history.add("", "the cut of %.4f heals", began.Seconds())
		mend()
		w.mu.Lock()
		for _, pair := range cut {
			w.severed[pair]--
			w.mended[pair] = time.Now()
		}
		w.endTrouble()
		w.mu.Unlock()
		w.introduce()
	})
}

// Disrupt has each message from a node reset its connection by some chance, until heal is called.
func (n *Node) Disrupt(chance float64) (heal func()) {
	w := n.world
	set := func(chance float64, by int) {
		n.host.SetResets(chance)
		w.mu.Lock()
		defer w.mu.Unlock()
		n.disruptions, n.steadySince, w.calmSince = n.disruptions+by, time.Now(), time.Now()
		w.troubles += by
	}
	n.say("FAULT: %.0f%% of its messages reset their connections", 100*chance)
	set(chance, +1)
	return func() {
		n.say("has steady connections again")
		set(0, -1)
	}
}

// endTrouble notes that a fault is over. The caller holds the mutex.
func (w *World) endTrouble() { w.troubles, w.calmSince = w.troubles-1, time.Now() }

// noticeWithin is how long after a fault has ended a node may still take a peer for unreachable.
const noticeWithin = 8 * time.Second

// calmFrom reports whether all nodes have had each other in reach since some time. The caller holds the mutex.
func (w *World) calmFrom(since time.Time) bool {
	return w.options.Gentle || w.troubles == 0 && since.Sub(w.calmSince) > noticeWithin
}

// inReachFrom is calmFrom for two nodes.
func (w *World) inReachFrom(a, b *Node, since time.Time) bool {
	for _, pair := range [][2]*Node{{a, b}, {b, a}} {
		n := pair[0]
		if n.instance == nil || n.instance.over() || n.instance.stopping || n.disruptions > 0 || w.severed[pair] > 0 {
			return false
		}
		if min(since.Sub(n.instance.began), since.Sub(n.steadySince), since.Sub(w.mended[pair])) < noticeWithin {
			return false
		}
	}
	return true
}

// introduce does gossip's work: it tells each agent, once, where each other is that it could exchange packets with.
func (w *World) introduce() {
	var meetings [][2]*instance
	w.mu.Lock()
	up := w.up()
	for _, pair := range pairs(up, up) {
		a, b := pair[0].instance, pair[1].instance
		if a != b && !a.met[b] && w.severed[pair] == 0 && w.severed[[2]*Node{pair[1], pair[0]}] == 0 {
			a.met[b], meetings = true, append(meetings, [2]*instance{a, b})
		}
	}
	w.mu.Unlock()
	for _, meeting := range meetings {
		meeting[0].agent.Cluster().Discover(meeting[1].node.ID, meeting[1].addr)
	}
}
