package data

import (
	"testing"
	"time"

	"caravan/model"
)

func TestWhatTheClustersRecordsMakeOfACopy(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	other := func(state model.CopyState, generation int, began time.Time, peer model.CopyID) *model.Copy {
		return &model.Copy{ID: "other", Kind: model.MovableData, State: state, Generation: generation, Began: began, Peer: model.CopyRef{ID: peer}}
	}
	for name, c := range map[string]struct {
		state, want model.CopyState
		other       *model.Copy
		action      model.DataAction
		outranked   bool
	}{
		"an older rival":                  {state: model.CopyActive, other: other(model.CopyActive, 1, early, ""), want: model.CopyActive},
		"an earlier first placement":      {state: model.CopyActive, other: other(model.CopyActive, 2, early, ""), want: model.CopyLeftBehind, outranked: true},
		"a later one that was given up":   {state: model.CopyActive, other: other(model.CopyLeftBehind, 3, late, ""), want: model.CopyLeftBehind, outranked: true},
		"a move that is not over":         {state: model.CopyActive, other: other(model.CopyArrived, 3, late, "own"), want: model.CopyActive},
		"a release":                       {state: model.CopyActive, other: other(model.CopyActive, 3, late, ""), action: model.ReleaseData, want: model.CopyLeftBehind},
		"a source that has kept its own":  {state: model.CopyArrived, other: other(model.CopyActive, 1, late, ""), want: model.CopyArrived},
		"a source that gave it elsewhere": {state: model.CopyArrived, other: other(model.CopyGivenUp, 1, late, "third"), want: model.CopyArrived},
		"a source that gave it here":      {state: model.CopyArrived, other: other(model.CopyGivenUp, 1, late, "own"), want: model.CopyActive},
	} {
		own := &model.Copy{ID: "own", Kind: model.MovableData, State: c.state, Generation: 2, Began: late, Peer: model.CopyRef{ID: "other"}}
		node := &model.NodeState{Copies: []*model.Copy{own, c.other}}
		if c.action != "" {
			node.Orders = []*model.DataOrder{{Action: c.action, Copy: own.ID}}
		}
		if got := nextState(*own, own, model.InventoryOf([]*model.NodeState{node})); got.State != c.want || got.Outranked != c.outranked {
			t.Errorf("%s: it is %s, and outranked is %v", name, got.State, got.Outranked)
		}
	}
}
