package scheduler

import (
	"cmp"
	"slices"
	"strings"

	"caravan/model"
)

// refusalsShown is how many nodes an error gives the reason for.
const refusalsShown = 5

// NodesForVolume lists the nodes on which a new volume may be made, the best first, or says why there is none.
//
// Volumes are spread, so that the indexes of a group with per_alloc do not all depend on one machine.
func NodesForVolume(request model.VolumeRequest, nodes []*model.NodeState) ([]*model.NodeState, error) {
	inventory := model.InventoryOf(nodes)
	nodes = filter(nodes, func(n *model.NodeState) bool {
		return n.ID == request.Node || request.Node == "" && !n.Control.Forgotten
	})
	if len(nodes) == 0 {
		return nil, model.NotFound.Errorf("node %s not found", request.Node)
	}
	load := func(n *model.NodeState) int { return len(filter(n.Copies, (*model.Copy).Owned)) }
	slices.SortFunc(nodes, func(a, b *model.NodeState) int {
		return cmp.Or(cmp.Compare(a.Health.Pressure, b.Health.Pressure), cmp.Compare(load(a), load(b)), cmp.Compare(a.Name, b.Name))
	})
	var fit []*model.NodeState
	var reasons []string
	for _, node := range nodes {
		if refusal := refusesVolume(node, request, inventory); refusal != nil {
			reasons = append(reasons, node.Name+": "+refusal.Detail)
		} else {
			fit = append(fit, node)
		}
	}
	if fit == nil {
		return nil, model.Conflict.Errorf("no node can take the volume %q; %s", request.Name, strings.Join(reasons[:min(len(reasons), refusalsShown)], "; "))
	}
	return fit, nil
}

func refusesVolume(node *model.NodeState, request model.VolumeRequest, inventory *model.Inventory) *model.Refusal {
	if pool := cmp.Or(request.Pool, allPools); pool != allPools && pool != node.Pool {
		return ruledOut("node pool", "it is in node pool %q, and the volume asks for %q", node.Pool, pool)
	}
	for _, constraint := range request.Spec.Constraints {
		if c := (matcher{Constraint: constraint}); !c.matches(node) {
			return ruledOut("constraint", "it does not meet %s", strings.TrimSpace(c.String()))
		}
	}
	switch {
	case !node.MovesData:
		return ruledOut("earlier release", "its release has no volumes: upgrade it")
	case node.ID == request.Node && node.Liveness == model.Reachable && node.Control.Drain == nil:
		// A person may well ready a node with its volumes before it is given work.
	case unavailable(node) != nil:
		return unavailable(node)
	}
	return HasVolumeCalled(node, request, inventory)
}

// HasVolumeCalled returns a refusal if a group that names a new volume could get another on that node.
func HasVolumeCalled(node *model.NodeState, request model.VolumeRequest, inventory *model.Inventory) *model.Refusal {
	const reason = "name taken"
	if _, configured := node.HostVolumes[request.Name]; configured {
		return ruledOut(reason, "its config has a host_volume of that name")
	}
	for _, c := range node.Copies {
		if c.IsVolume(request.Spec.Namespace, request.Name) && !inventory.Deleting(c) {
			return ruledOut(reason, "it has a volume of that name already (%s, %s)", model.Short(c.ID), c.State)
		}
	}
	return nil
}

// Deletion returns the orders that delete a copy because a person says so, or says why it cannot go.
//
// The copy that is in charge takes with it the other ends of its moves, which are the same data. It never takes one that
// was left behind: that may hold writes of its own.
func Deletion(id model.CopyID, nodes []*model.NodeState) (orders []*model.DataOrder, err error) {
	inventory := model.InventoryOf(nodes)
	c := inventory.Copy(id)
	if c == nil {
		return nil, model.NotFound.Errorf("data %s not found", model.Short(id))
	}
	if source := inventory.Copy(c.Peer.ID); c.Incoming() && source != nil && !inventory.Deleting(source) {
		return nil, model.Conflict.Errorf("this copy of %s is the target of a move; call that off with `agent job move -node`, "+
			"or delete its source, %s", c, model.Short(source.ID))
	}
	doomed := []*model.Copy{c}
	if inventory.Latest(c) == c && !c.Incoming() {
		for _, rival := range inventory.Rivals(c) {
			switch {
			case rival.Incoming() || rival.State == model.CopyGivenUp && rival.Began.Equal(c.Began):
				doomed = append(doomed, rival)
			case inventory.Order(rival.ID) == nil && rival.State != model.CopyLeftBehind:
				// Its node has yet to hear that it is outranked. Without this it would be in charge again, and stale.
				orders = append(orders, &model.DataOrder{Action: model.ReleaseData, Node: rival.Node, Copy: rival.ID})
			}
		}
	}
	for _, node := range nodes {
		for _, held := range node.Copies {
			if len(held.Holders) > 0 && !node.Control.Forgotten && slices.Contains(doomed, held) {
				return nil, inUse(held, node)
			}
		}
	}
	for _, d := range doomed {
		orders = append(orders, &model.DataOrder{Action: model.DeleteData, Node: d.Node, Copy: d.ID})
	}
	return orders, nil
}

func inUse(c *model.Copy, node *model.NodeState) error {
	remedy := "stop its job first"
	if node.Liveness == model.Unreachable {
		remedy = "that node cannot be reached; if it is gone for good, run `agent node forget " + node.Name + "`"
	}
	holder := c.Holders[0]
	return model.Conflict.Errorf("%s is in use by %s (alloc %s on node %s): %s", c, holder.Slot, model.Short(holder.Alloc), node.Name, remedy)
}
