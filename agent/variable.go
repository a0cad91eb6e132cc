package agent

import (
	"context"
	"errors"

	"caravan/agent/steward"
	"caravan/cluster"
	"caravan/model"
	"caravan/store"
)

type (
	// VariableChange sets or deletes a variable.
	VariableChange = steward.VariableChange
	// VariableResult is the outcome of a change.
	VariableResult = steward.VariableResult
)

// ChangeVariable sets or deletes a variable. One node makes all such changes, so that of two check-and-sets sent to
// different nodes only one succeeds.
//
// During an upgrade that needs care. A node of schema 0 sends a change to the node that the variable's key hashes to.
// A later node that gets one passes it on to the steward, but one of schema 0 makes the change itself. So a variable
// that hashes to such a node is left to it, or it would have two owners.
func (a *Agent) ChangeVariable(ctx context.Context, change VariableChange) (VariableResult, error) {
	for {
		var owner *model.NodeState
		a.cluster.Observe(func(standing *cluster.Standing, v *store.View) {
			owner = v.Node(steward.Choose(change.Key.Namespace+"/"+change.Key.Path, standing, v))
		})
		if owner == nil || owner.Schema >= model.ReceiptsSchema {
			return a.steward.ChangeVariable(ctx, change)
		}
		result, err := variableMethod.Call(ctx, a.cluster, owner.ID, change)
		if errors.Is(err, cluster.ErrUnreachable) && a.cluster.Standing().Node(owner.ID).Gone() {
			continue
		}
		if err != nil {
			return VariableResult{}, err
		}
		result.Restamp()
		a.store.AwaitPush(ctx, result.Write)
		return result, nil
	}
}
