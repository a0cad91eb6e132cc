package data

import (
	"context"
	"math/rand/v2"
	"time"

	"caravan/cluster"
	"caravan/internal/retry"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

const errNoMajority = waitError("it is shared, and this node does not reach over half of the cluster; " +
	"if the others are off for good, run `agent node forget NAME` for each")

// needsMajority reports whether the alloc may have its storage only while this node reaches over half of the roster.
// One that has had it already may go on alone where no other node would replace it.
func (o *opening) needsMajority(standing *cluster.Standing) bool {
	if o.Again || o.Alloc.Report.Data != nil {
		return scheduler.NeedsMajority(o.Alloc, model.SharedData, len(standing.Roster))
	}
	return scheduler.HasOneWriter(o.Alloc.Spec.Type, o.Alloc.GroupSpec(), model.SharedData)
}

// excludeOtherWriters makes sure that no alloc of the slot on another node can be writing to its shared storage.
//
// The steward waits for the slot's last alloc, but it cannot wait for one that it has no record of. A job is purged and
// submitted again while the old task is still ending, or while its node is cut off: now two write to the same files.
//
// So the nodes see to it themselves. Each writes its alloc down as a holder, has over half of the roster store that,
// reads those same nodes, and only then looks for other holders. Two majorities share a node, so of two that start at
// once at least one sees the other, and lets go.
func (o *opening) excludeOtherWriters(ctx context.Context, pieces []*piece, kind model.DataKind) error {
	if kind != model.SharedData || o.Alloc.GroupSpec().Replicated(o.Alloc.Spec.Type, kind) {
		return nil
	}
	written := o.Store.Written().Index
	if o.Again || len(sharedCopies(pieces)) == 0 {
		written = 0 // there is nothing new to store
	}
	o.Cluster.Fence(written)
	for {
		changed := o.nextChange()
		standing := o.Cluster.Standing()
		needed := o.needsMajority(standing)
		if needed && !standing.MajorityWithout("", cluster.Fenced(0)) {
			return o.stepBack(ctx, errNoMajority)
		}
		if needed && standing.MajorityWithout("", cluster.Stored(written)) || !needed && standing.Read(written) {
			break
		}
		if err := await(ctx, changed); err != nil {
			return err
		}
	}
	if o.Again {
		return nil
	}
	if err := o.checkOtherWriters(pieces, o.Cluster.Standing()); err != nil {
		return o.stepBack(ctx, err)
	}
	return nil
}

// stepBack lets go of what the alloc has only just taken up, and pauses so that two do not step back for ever.
func (o *opening) stepBack(ctx context.Context, reason error) error {
	if !o.Again {
		o.Close(o.Alloc.ID, "")
		_ = retry.Sleep(ctx, rand.N(200*time.Millisecond)) // the caller looks at ctx next
	}
	return reason
}

// checkOtherWriters says whether an alloc on another node may be writing to the slot's shared storage.
func (o *opening) checkOtherWriters(pieces []*piece, standing *cluster.Standing) error {
	if o.Again || len(sharedCopies(pieces)) == 0 || o.Alloc.GroupSpec().Replicated(o.Alloc.Spec.Type, model.SharedData) {
		return nil
	}
	nodes := store.Get(o.Store, (*store.View).Nodes)
	if o.needsMajority(standing) && !standing.MajorityWithout("", cluster.Fenced(0)) {
		return errNoMajority
	}
	inventory := model.InventoryOf(nodes)
	for _, p := range sharedCopies(pieces) {
		for _, node := range nodes {
			for _, c := range node.Copies {
				if c.Data != p.copy.Data || c.Node == o.Node || node.Control.Forgotten {
					continue
				}
				for _, h := range c.Holders {
					if !o.hasStopped(h, node, nodes) && (node.Liveness == model.Reachable || inventory.Order(c.ID) == nil) {
						return wait("alloc %s on node %s may still be writing to %s; if that node is off for good, run `agent node forget %[2]s`",
							model.Short(h.Alloc), node.Name, c)
					}
				}
			}
		}
	}
	return nil
}

func (o *opening) hasStopped(h model.Holder, node *model.NodeState, nodes []*model.NodeState) bool {
	if node.Liveness != model.Unreachable || h.StopsWithin == 0 {
		return false
	}
	at, doubt := scheduler.MustHaveStopped(node, nodes, h.StopsWithin)
	return doubt == "" && !o.Now().Before(at)
}
