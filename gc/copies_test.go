package gc_test

import (
	"testing"
	"time"

	"caravan/gc"
	"caravan/model"
)

func TestWhichCopiesMayBeDeleted(t *testing.T) {
	now := time.Unix(1e9, 0)
	longAgo := now.Add(-10 * 365 * 24 * time.Hour)
	own := func(state model.CopyState) *model.Copy {
		return &model.Copy{ID: "own", Kind: model.MovableData, State: state, Generation: 1, Began: longAgo, Used: longAgo, Users: []model.Slot{{}}}
	}
	rival := func(began time.Time, holder model.AllocID) *model.Copy {
		return &model.Copy{ID: "rival", Kind: model.MovableData, State: model.CopyActive, Generation: 2, Began: began, Holders: []model.Holder{{Alloc: holder}}}
	}
	with := func(c *model.Copy, change func(*model.Copy)) *model.Copy {
		change(c)
		return c
	}
	for name, c := range map[string]struct {
		copies         []*model.Copy
		ordered, spare bool
	}{
		"old, and of a job that is gone":     {copies: []*model.Copy{own(model.CopyActive)}},
		"left behind":                        {copies: []*model.Copy{own(model.CopyLeftBehind), rival(longAgo, "healthy")}},
		"ordered deleted":                    {copies: []*model.Copy{own(model.CopyActive)}, ordered: true, spare: true},
		"ordered deleted, and in use":        {copies: []*model.Copy{with(own(model.CopyActive), func(c *model.Copy) { c.Holders = []model.Holder{{}} })}, ordered: true},
		"given to work that is healthy":      {copies: []*model.Copy{own(model.CopyGivenUp), rival(longAgo, "healthy")}, spare: true},
		"given to work that is not":          {copies: []*model.Copy{own(model.CopyGivenUp), rival(longAgo, "sick")}},
		"given up, and work has begun empty": {copies: []*model.Copy{own(model.CopyGivenUp), rival(now, "healthy")}},
		"whole, with no word of its source":  {copies: []*model.Copy{own(model.CopyArrived)}},
		"a part from long ago":               {copies: []*model.Copy{own(model.CopyArriving)}, spare: true},
		"a part from just now":               {copies: []*model.Copy{with(own(model.CopyArriving), func(c *model.Copy) { c.Used = now })}},
		"a cache of a job that is gone":      {copies: []*model.Copy{with(own(model.CopyActive), func(c *model.Copy) { c.Kind = model.NoData })}, spare: true},
	} {
		node := &model.NodeState{Copies: c.copies}
		if c.ordered {
			node.Orders = []*model.DataOrder{{Action: model.DeleteData, Copy: "own"}}
		}
		spare, _ := gc.SpareCopy(c.copies[0], gc.CopyFacts{
			Now: now, Inventory: model.InventoryOf([]*model.NodeState{node}),
			Healthy: func(id model.AllocID) bool { return id == "healthy" }, Exists: func(model.JobKey) bool { return false },
		})
		if spare != c.spare {
			t.Errorf("%s: spare is %v", name, spare)
		}
	}
}
