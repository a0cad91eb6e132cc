package agent

import (
	"context"
	"errors"
	"maps"

	"caravan/agent/steward"
	"caravan/cluster"
	"caravan/model"
	"caravan/store"
)

// VariableChange sets or deletes a variable.
type VariableChange struct {
	Key model.VariableKey
	// Items is empty to delete the variable.
	Items map[string]string
	// CheckIndex, if set, must be the variable's ModifyIndex, or zero for one that does not exist.
	CheckIndex *model.Index
}

// VariableResult is the outcome of a change.
type VariableResult struct {
	// Variable is what the key holds now, or nil.
	Variable *model.Variable
	// Conflict is set if nothing was changed because the check-index is stale.
	Conflict bool

	// These carry what Variable's own encoding leaves out.
	Created, Modified model.Index
	Write             store.Dot
}

// ChangeVariable sets or deletes a variable. The change is made on the node that the variable's key hashes to, so
// that of two check-and-sets sent to different nodes only one succeeds.
func (a *Agent) ChangeVariable(ctx context.Context, change VariableChange) (VariableResult, error) {
	for {
		var node model.NodeID
		a.cluster.Observe(func(standing *cluster.Standing, v *store.View) {
			node = steward.Choose(change.Key.Namespace+"/"+change.Key.Path, "", standing, v)
		})
		if node == "" || node == a.ID() {
			return a.changeVariable(ctx, change)
		}
		result, err := variableMethod.Call(ctx, a.cluster, node, change)
		if errors.Is(err, cluster.ErrUnreachable) && a.cluster.Standing().Node(node).Gone() {
			continue
		}
		if err != nil {
			return VariableResult{}, err
		}
		if result.Variable != nil {
			result.Variable.Stamp = model.Stamp{CreateIndex: result.Created, ModifyIndex: result.Modified}
		}
		a.store.AwaitPush(ctx, result.Write)
		return result, nil
	}
}

func (a *Agent) changeVariable(ctx context.Context, change VariableChange) (result VariableResult, err error) {
	err = a.Write(ctx, func(tx *store.Tx) error {
		var index model.Index
		now := a.Now()
		next := &model.Variable{Key: change.Key, Items: change.Items, Created: now, Modified: now}
		current := tx.Variable(change.Key)
		if current != nil {
			index, next.Created = current.ModifyIndex, current.Created
		}
		switch {
		case change.CheckIndex != nil && *change.CheckIndex != index:
			result.Conflict = true
		case len(change.Items) == 0:
			tx.Delete(next)
		case current == nil || !maps.Equal(current.Items, change.Items):
			tx.PutAsked(next)
		}
		result.Variable = tx.Variable(change.Key)
		if result.Variable != nil {
			result.Created, result.Modified = result.Variable.CreateIndex, result.Variable.ModifyIndex
		}
		result.Write = tx.Written()
		return nil
	})
	return result, err
}
