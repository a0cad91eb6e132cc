package cluster

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"caravan/model"
	"caravan/store"
)

func TestAPeerThatWasGivenUpIsNotGoneOnceItsRecordsArrive(t *testing.T) {
	c := New(Options{Node: "a", Store: openStore(t, ring(t, NewKey())), Now: time.Now, Changed: func() {}, Log: slog.New(slog.DiscardHandler)})
	p := c.peer("b")
	expectGone := func(want bool, when string) {
		t.Helper()
		if b := c.Standing().Node("b"); b.Gone() != want || b.Liveness != model.Unreachable {
			t.Errorf("%s, the peer is %v and Gone is %t", when, b.Liveness, b.Gone())
		}
	}
	p.assess(nil, false, silence{agent: giveUpAfter}, model.Serving)
	if p.applyPull(&store.Delta{Vector: store.Vector{1: ^model.Index(0)}}) == nil {
		t.Fatal("an index out of range was taken in")
	}
	expectGone(true, "after records that cannot be read")
	check(t, p.applyPull(new(store.Delta)))
	expectGone(false, "after its records")
	p.assess(nil, false, silence{}, model.Serving)
	expectGone(false, "when its link has just broken again")
	p.assess(nil, false, silence{agent: giveUpAfter}, model.Serving)
	expectGone(true, "after a long silence")
}

func TestNodesMeetThroughOneAddressAndReplicate(t *testing.T) {
	t.Parallel()
	keys := ring(t, NewKey())
	a := startNode(t, "a", keys, nil)
	a.write("before")
	b, c := startNode(t, "b", keys, a), startNode(t, "c", keys, a)
	for _, n := range []*testNode{a, b, c} {
		n.awaitRoster(t, 3)
	}
	if !c.holds("before") {
		t.Error("a newcomer is reachable without having synced")
	}
	b.write("after")
	check(t, b.Durable(t.Context()))
	if !a.holds("after") && !c.holds("after") {
		t.Error("a durable write is on one node only")
	}

	write := b.store.Written().Index
	b.Fence(write)
	b.await(t, "a fence on every node", func(s *Standing, _ *store.View) bool { return s.Read(write) && s.Majority(Stored(write)) })
	if !a.holds("after") || !c.holds("after") {
		t.Error("a fenced write is missing")
	}

	a.stop()
	c.stop()
	b.write("alone")
	check(t, b.Durable(t.Context()))
	if s := b.Standing(); s.Majority(Fenced(0)) || !s.Node("a").Gone() {
		t.Errorf("one copy was enough before the peers were given up: %+v", s.Peers)
	}
}

func TestCallsKeepTheKindOfTheirFaults(t *testing.T) {
	t.Parallel()
	const shout Method[string, string] = FirstService
	serve := func(c *Cluster) {
		shout.Serve(c, func(_ context.Context, word string) (string, error) {
			if word == "" {
				return "", model.Invalid.Errorf("nothing to shout")
			}
			return strings.ToUpper(word), nil
		})
	}
	keys := ring(t, NewKey())
	a := startNode(t, "a", keys, nil, serve)
	b := startNode(t, "b", keys, a)
	b.awaitRoster(t, 2)
	long := strings.Repeat("a", 3<<20)
	if got, err := shout.Call(t.Context(), b.Cluster, "a", long); err != nil || got != strings.ToUpper(long) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
	_, err := shout.Call(t.Context(), b.Cluster, "a", "")
	if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Kind != model.Invalid {
		t.Errorf("got %v", err)
	}
	// A method that a peer's release lacks is an answer, not a reason to drop the link.
	link := a.peer("b").current()
	if _, err := shout.Call(t.Context(), a.Cluster, "b", "x"); err == nil || errors.Is(err, ErrUnreachable) || link != nil && link.session.IsClosed() {
		t.Errorf("an unknown method gave %v", err)
	}
}

func TestAnotherKeyIsNamedAndKeptOut(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", ring(t, NewKey()), nil)
	b := startNode(t, "b", ring(t, NewKey()), a)
	b.await(t, "the wrong key", func(*Standing, *store.View) bool {
		for _, err := range b.gossip.Failures() {
			return errors.Is(err, ErrForeignKey)
		}
		return false
	})
	conn, err := b.options.Network.Dial(t.Context(), a.options.Addr)
	check(t, err)
	defer conn.Close()
	if _, err := b.greet(t.Context(), conn, 1); !errors.Is(err, errForeignPeer) || len(a.Standing().Peers) != 0 {
		t.Errorf("the peer port gave %v, and the node knows of %v", err, a.Standing().Peers)
	}
}

func TestTheKeyRotatesWhileNodesComeAndGo(t *testing.T) {
	t.Parallel()
	old, fresh := NewKey(), NewKey()
	stages := []string{old, old + "\n" + fresh, fresh + "\r\n" + old + "\r\n", fresh}
	a := startNode(t, "a", ring(t, old), nil)
	for i, stage := range stages[1:] {
		// The newcomer is one stage ahead of the node that it joins.
		next := ring(t, stage)
		newcomer := startNode(t, model.NodeID(rune('b'+i)), next, a)
		newcomer.await(t, "its peer", func(s *Standing, _ *store.View) bool { return s.Node("a").Liveness == model.Reachable })
		a.keyring.Store(next)
		check(t, a.gossip.Configure(next, nil))
		newcomer.stop()
	}
}

func TestRemovingAKeyShutsOutThePeerThatHasNoOther(t *testing.T) {
	t.Parallel()
	old, fresh := NewKey(), NewKey()
	a := startNode(t, "a", ring(t, old), nil)
	b, stolen := startNode(t, "b", ring(t, old), a), startNode(t, "stolen", ring(t, old), a)
	for _, n := range []*testNode{a, b, stolen} {
		n.awaitRoster(t, 3)
	}
	first := a.peer("stolen").current()
	for _, keys := range []string{old + "\n" + fresh, fresh + "\n" + old, fresh} {
		if first.session.IsClosed() {
			t.Fatal("a link was closed while its key was still in the keyring")
		}
		for _, n := range []*testNode{a, b} {
			n.keyring.Store(ring(t, keys))
			n.KeyringChanged()
		}
	}
	a.write("after")
	b.await(t, "the write", func(_ *Standing, v *store.View) bool { return v.Namespace("after") != nil })
	a.await(t, "the peer go", func(s *Standing, _ *store.View) bool { return s.Node("stolen").Liveness != model.Reachable })
	if stolen.holds("after") {
		t.Error("the node with the removed key was sent a later write")
	}
}

func TestACloneIsRefused(t *testing.T) {
	t.Parallel()
	keys := ring(t, NewKey())
	a := startNode(t, "a", keys, nil)
	b := startNode(t, "b", keys, a)
	a.awaitRoster(t, 2)
	startNode(t, "b", keys, a).awaitEnd(t, ErrClone)
	startNode(t, "a", keys, a).awaitEnd(t, ErrClone)
	b.write("still here")
	a.await(t, "the original's write", func(_ *Standing, v *store.View) bool {
		return v.Namespace("still here") != nil && v.Node("b").PeerAddr == b.options.Addr
	})
}

func TestAPeerOfAnotherProtocolIsNamedAndNotGivenUp(t *testing.T) {
	t.Parallel()
	keys := ring(t, NewKey())
	a := startNode(t, "a", keys, nil)
	near := startNode(t, "near", keys, a, func(c *Cluster) { c.protocol = Protocol + 1 })
	a.awaitRoster(t, 2)
	startNode(t, "far", keys, a, func(c *Cluster) { c.protocol, c.oldestProtocol = Protocol+3, Protocol+2 })
	a.await(t, "an incompatible peer", func(s *Standing, _ *store.View) bool { return s.Node("far").Incompatible })
	near.stop()
	a.await(t, "a dead peer", func(s *Standing, _ *store.View) bool { return s.Node("near").Gone() })
	if far := a.Standing().Node("far"); far.Liveness != model.Away || far.Name != "far" {
		t.Errorf("after as long, the incompatible one is %+v", far)
	}
}

func TestAnOversizedMessageIsRefusedUnread(t *testing.T) {
	frames := framing{store.NewCodec()}
	endless := io.MultiReader(bytes.NewReader([]byte{0x7f, 0xff, 0xff, 0xff}), strings.NewReader("rest"))
	if err := frames.read(endless, maxRequest, new(greeting)); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
}

func FuzzMessages(f *testing.F) {
	frames := framing{store.NewCodec()}
	f.Add(frames.encode(greeting{Node: "a", Addr: netip.MustParseAddrPort("127.0.0.1:1")}))
	f.Add(frames.encode(pullRequest{Have: store.Vector{1: 2}}))
	f.Add(frames.encode(store.Delta{Records: []store.Record{{Data: []byte("x")}}, Births: []store.Dot{{}}}))
	f.Add([]byte{0, 0, 0, 14, 0x81, 0xa7, 'R', 'e', 'c', 'o', 'r', 'd', 's', 0xdd, 0x7f, 0xff, 0xff, 0xff})
	f.Add(append([]byte{0, 0x40, 0, 3, 0x81, 0xa1, 'x'}, bytes.Repeat([]byte{0x91}, 4<<20)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, target := range []any{new(greeting), new(pullRequest), new(store.Delta), new(envelope[confirmation])} {
			if frames.read(bytes.NewReader(data), maxRequest, target) == nil && len(data) < 5 && bytes.Count(data, []byte{0}) != 4 {
				t.Errorf("%x was read as a message", data)
			}
		}
	})
}

func TestARequestThatWaitedOutAStallIsNotCarriedOutOnItsOldLink(t *testing.T) {
	t.Parallel()
	const whichLink Method[struct{}, uint64] = FirstService
	serve := func(c *Cluster) {
		whichLink.serve(c, func(_ context.Context, l *link, _ struct{}) (uint64, error) { return l.generation, nil })
	}
	keys := ring(t, NewKey())
	a := startNode(t, "a", keys, nil, serve)
	b := startNode(t, "b", keys, a, serve)
	a.awaitRoster(t, 2)
	b.awaitRoster(t, 2)
	before := b.peer("a").current()

	// To a process that has been stalled, its ring seems not to have turned for that long.
	a.beat.Store(int64(time.Since(a.started) - 2*giveUpAfter))
	generation, err := whichLink.Call(t.Context(), b.Cluster, "a", struct{}{})
	if err != nil && !errors.Is(err, ErrUnreachable) || err == nil && generation == before.generation {
		t.Errorf("the link of generation %d gave %d and %v", before.generation, generation, err)
	}
}
