package scheduler_test

import (
	"slices"
	"strings"
	"time"

	"caravan/model"
	"caravan/scheduler"
)

// changeNode does to a node what one word says.
func (w *world) changeNode(name, word string) {
	word, value, _ := strings.Cut(word, "=")
	if at := slices.Index([]string{"reachable", "away", "unreachable"}, word); at >= 0 {
		w.setLiveness(name, model.Liveness(at))
		return
	}
	if word == "long-gone" {
		w.setLiveness(name, model.Unreachable)
	}
	w.editNode(name, func(n *model.NodeState) {
		switch word {
		case "long-gone":
			n.Silent = w.now.Add(-15 * time.Second)
		case "drain", "drain-ignoring-system":
			n.Control.Drain = &model.Drain{IgnoreSystem: word != "drain"}
			if value != "" {
				n.Control.Drain.ForceAt = w.now.Add(must(time.ParseDuration(value)))
			}
		case "eligible", "ineligible":
			n.Control.Drain, n.Control.Ineligible = nil, word == "ineligible"
		case "calm", "busy", "critical":
			n.Health.Pressure = model.Pressure(slices.Index([]string{"calm", "busy", "critical"}, word))
			n.Health.Conditions = []model.Condition{{Cause: "the disk is filling", Remedy: "free some space"}}
		case "shutdown":
			n.Phase = model.ShuttingDown
		case "serving":
			n.Phase = model.Serving
		case "forget":
			n.Control.Forgotten = true
		case "rack":
			n.Control.Meta = map[string]*string{"rack": &value}
		case "mem":
			n.Total.MemoryMB = options{word: value}.number(word, 0)
		case "agent-down":
			n.AgentDown = true
		case "squatted":
			w.squatted[n.ID] = true
		default:
			w.t.Fatalf("a node cannot be %q", word)
		}
	})
}

// stopAlloc is `alloc stop`.
func (w *world) stopAlloc(id model.AllocID) {
	p := *w.placements[id]
	p.Stop = &model.Stop{Cause: model.CauseAllocStopped}
	w.putPlacement(p)
}

// operate acts on the current version's deployment.
func (w *world) operate(verb string) error {
	in := w.input()
	id := scheduler.Reconcile(in).Deployment
	var d *model.Deployment
	var err error
	switch verb {
	case "promote":
		d, err = scheduler.Promote(in, id, nil)
	case "fail":
		d, err = scheduler.Fail(in, id)
	default:
		d, err = scheduler.Pause(in, id, verb == "pause")
	}
	if err == nil {
		w.putDeployment(*d)
	}
	return err
}

// collect drops all records that may be dropped, and returns them.
func (w *world) collect() []*model.Alloc {
	droppable := scheduler.Droppable(w.input())
	dropped := slices.DeleteFunc(w.allocs(), func(a *model.Alloc) bool { return !slices.Contains(droppable, a.ID) })
	for _, a := range dropped {
		w.drop(a.ID)
	}
	return dropped
}
