package cluster

import (
	"net"
	"testing"

	"caravan/model"
	"caravan/store"
)

func TestTheKernelAnswersForAnAgentThatHasCrashedOrHangs(t *testing.T) {
	t.Parallel()
	keys := ring(t, NewKey())
	a := startNode(t, "a", keys, nil)
	crashed, hung := startNode(t, "crashed", keys, a), startNode(t, "hung", keys, a)
	a.awaitRoster(t, 3)

	// A node that has taken over an address says nothing about the machine that had it before.
	a.store.Write(func(tx *store.Tx) { tx.Put(&model.Node{ID: "moved", PeerAddr: a.options.Addr}) })
	crashed.stop()
	hung.stop()
	deaf, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(hung.options.Addr))
	check(t, err)
	defer deaf.Close()

	a.await(t, "a verdict on each", func(s *Standing, _ *store.View) bool {
		return s.Node("crashed").Gone() && s.Node("hung").Gone() && s.Node("moved").Gone()
	})
	a.store.Read(func(v *store.View) {
		for id, want := range map[model.NodeID]model.Liveness{"crashed": model.Away, "hung": model.Away, "moved": model.Unreachable} {
			if node := v.Node(id); node.Liveness != want || node.AgentDown != (want == model.Away) {
				t.Errorf("%s is %v, and AgentDown is %t", id, node.Liveness, node.AgentDown)
			}
		}
	})
}
