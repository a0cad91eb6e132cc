package cluster

import (
	"errors"
	"strings"
	"testing"

	"caravan/store"
)

func TestProbeTriesAKeyWithoutJoining(t *testing.T) {
	key := ring(t, NewKey())
	node := startNode(t, "n1", key, nil)
	target := node.gossip.Addr().String()
	// memberlist begins to answer a moment before it lists itself.
	node.await(t, "itself in its gossip", func(*Standing, *store.View) bool { return node.gossip.hasMemberAt(target) })

	local, err := Probe(t.Context(), key, target)
	if err != nil || !local.IsLoopback() {
		t.Fatalf("with the right key: %v, %v", local, err)
	}
	if _, err := Probe(t.Context(), ring(t, NewKey()), target); !errors.Is(err, ErrForeignKey) {
		t.Errorf("with another key: %v", err)
	}
	if _, err := Probe(t.Context(), key, node.options.Addr.String()); err == nil || errors.Is(err, ErrForeignKey) {
		t.Errorf("at a port that is not for gossip: %v", err)
	}

	// From here on the node's gossip takes the key, and its port for peers does not.
	node.keyring.Store(ring(t, NewKey()))
	if _, err := Probe(t.Context(), key, target); err == nil || !strings.Contains(err.Error(), "port for peers") {
		t.Errorf("with no way in for peers: %v", err)
	}
}
