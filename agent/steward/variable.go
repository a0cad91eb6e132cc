package steward

import (
	"context"
	"maps"

	"caravan/model"
	"caravan/store"
)

// variablesKey stands for all variables, which have one steward under a term, as a job has. No job has this key, since
// it has no namespace. If each node just picked the owner of a variable by hash:
//
//  1. A, the owner, restarts. B takes its place.
//  2. A is back, and is the owner again by its own view. B has yet to hear of that.
//  3. Each gets a check-and-set for the same index, and both succeed.
//
// With a term, whoever takes over first makes the other step down, and reads all that it wrote.
func variablesKey() model.JobKey { return model.JobKey{ID: "variables"} }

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
	// Variable is what the change left under the key or, in a conflict, what it found there. It may be nil.
	Variable *model.Variable
	// Conflict is set if nothing was changed because the check-index is stale.
	Conflict bool

	// These carry what Variable's own encoding leaves out.
	Created, Modified model.Index
	Write             store.Dot
}

// Restamp gives the variable the indexes that it lost on the way from a peer.
func (r *VariableResult) Restamp() {
	if r.Variable != nil {
		r.Variable = new(*r.Variable)
		r.Variable.Stamp = model.Stamp{CreateIndex: r.Created, ModifyIndex: r.Modified}
	}
}

// ChangeVariable has the steward of the variables make a change. It returns when [Steward.Do] would.
func (s *Steward) ChangeVariable(ctx context.Context, change VariableChange) (result VariableResult, err error) {
	reply, err := s.send(ctx, Request{Job: variablesKey(), Variable: &change})
	if reply.Conflict != nil {
		result = *reply.Conflict
	} else if noted := reply.Receipt.Variable; noted != nil {
		result.Variable = &model.Variable{Key: change.Key, Items: change.Items, Created: noted.Created, Modified: noted.Modified}
		result.Created, result.Modified = noted.CreateIndex, noted.ModifyIndex
	}
	result.Write = reply.Write
	result.Restamp()
	return result, err
}

func (t *transition) changeVariable(request model.EvalID, change *VariableChange) {
	next := &model.Variable{Key: change.Key, Items: change.Items, Created: t.now, Modified: t.now}
	var stamp model.Stamp
	current := t.view.Variable(change.Key)
	if current != nil {
		stamp, next.Created = current.Stamp, current.Created
	}
	switch {
	case change.CheckIndex != nil && *change.CheckIndex != stamp.ModifyIndex:
		t.conflict = &VariableResult{Variable: current, Conflict: true, Created: stamp.CreateIndex, Modified: stamp.ModifyIndex}
	case len(change.Items) == 0:
		t.write(remove, next)
		t.acknowledge(request, model.Receipt{})
	default:
		if current == nil || !maps.Equal(current.Items, change.Items) {
			t.write(putAsked, next)
		}
		t.acknowledge(request, model.Receipt{Variable: &model.VariableReceipt{Key: change.Key}})
	}
}
