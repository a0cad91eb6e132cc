package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/model"
	"caravan/scheduler"
)

// drawRivals returns some nodes, each with one copy of the same volume in any state.
func drawRivals(t *rapid.T) (nodes []*model.NodeState) {
	states := []model.CopyState{model.CopyActive, model.CopyArriving, model.CopyArrived, model.CopyGivenUp, model.CopyLeftBehind}
	count := rapid.IntRange(1, 5).Draw(t, "nodes")
	for i := range count {
		id := model.NodeID(fmt.Sprint("n", i))
		c := &model.Copy{
			ID: model.CopyID(id), Data: "rows", Node: id, Name: "rows", Kind: model.MovableData, Volume: &model.VolumeSpec{},
			State: rapid.SampledFrom(states).Draw(t, "state"), Generation: rapid.IntRange(1, 3).Draw(t, "generation"),
			Began: time.Unix(rapid.Int64Range(0, 1).Draw(t, "began"), 0),
		}
		if c.Incoming() || c.State == model.CopyGivenUp {
			c.Peer.ID = model.CopyID(fmt.Sprint("n", rapid.IntRange(0, count).Draw(t, "peer")))
		}
		if rapid.IntRange(0, 4).Draw(t, "held") == 0 {
			c.Holders = []model.Holder{{Alloc: "a"}}
		}
		nodes = append(nodes, &model.NodeState{
			Node: &model.Node{ID: id}, Control: &model.NodeControl{Forgotten: rapid.IntRange(0, 4).Draw(t, "forgotten") == 0}, Copies: []*model.Copy{c},
		})
	}
	return nodes
}

func TestADeletionTakesNothingThatIsInUseOrMayHoldOtherWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := drawRivals(t)
		before, asked := model.InventoryOf(nodes), nodes[0].Copies[0]
		orders, err := scheduler.Deletion(asked.ID, nodes)
		if err != nil {
			return
		}
		for _, order := range orders {
			node := nodes[slices.IndexFunc(nodes, func(n *model.NodeState) bool { return n.ID == order.Node })]
			c := node.Copies[0]
			if order.Action != model.DeleteData {
				node.Orders = append(node.Orders, order)
				continue
			}
			if len(c.Holders) > 0 && !node.Control.Forgotten {
				t.Fatalf("%s is in use, and would be deleted", c.ID)
			}
			if c != asked && (c.State == model.CopyActive || c.State == model.CopyLeftBehind || before.Latest(asked) != asked) {
				t.Fatalf("%s is %s, and would be deleted with %s", c.ID, c.State, asked.ID)
			}
			node.Copies = nil
		}
		after := model.InventoryOf(nodes)
		if after.Copy(asked.ID) != nil {
			t.Fatal("the copy that was named stays")
		}
		for _, c := range after.Copies {
			if after.InCharge(c) && !before.InCharge(c) {
				t.Fatalf("%s is stale, and would take charge", c.ID)
			}
		}
	})
}
