package scheduler_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/model"
	"caravan/scheduler"
)

// A history is a world to which random things happen. Every plan in it is held to checkPlan.
type history struct {
	*world

	draw *rapid.T
}

func (h history) oneOf(choices ...string) string {
	return rapid.SampledFrom(choices).Draw(h.draw, "choice")
}

func (h history) upTo(n int) int { return rapid.IntRange(0, n).Draw(h.draw, "number") }

func (h history) nodeNames() []string { return slices.Sorted(maps.Keys(h.nodes)) }

func newHistory(t *rapid.T) history {
	h := history{newWorld(t), t}
	scribe := newScribe()
	h.onPlan = func(in scheduler.Input, plan scheduler.Plan) {
		for _, line := range scribe.plan(in, plan) {
			t.Log(line)
		}
	}
	for i := range 2 + h.upTo(3) {
		h.addNode(fmt.Sprint("n", i), parseOptions(h.oneOf("mem=1000", "mem=300", "mem=100"), h.oneOf("rack=a", "rack=b", "")))
	}
	kind := h.oneOf("service", "service", "service", "batch", "system", "sysbatch")
	words := []string{"type=" + kind, h.oneOf("", "", "groups=g,h"), h.oneOf("", "", "port=80", "ports=1", "sticky")}
	if kind == "service" || kind == "system" {
		words = append(words, h.oneOf("", "update=1", "update=2 auto_revert", "update=1 canary=1", "update=2 canary=2 auto_promote"))
	}
	if kind == "service" || kind == "batch" {
		words = append(words, fmt.Sprint("count=", 1+h.upTo(4)), h.oneOf("", "", "attempts=1"),
			h.oneOf("", "", "distinct_hosts", "distinct=meta.rack:2", "spread=meta.rack", "prefer=meta.rack:a"),
			h.oneOf("", "", "no_replace lost_after=1m", "survivor=keep_replacement", "survivor=longest_running"))
	}
	t.Log(words)
	h.submit(parseOptions(words...))
	return h
}

// happen does some random things, and lets the steward and the nodes get part of the way after each.
func (h history) happen(events ...func(history)) {
	for range 4 + h.upTo(12) {
		events[h.upTo(len(events)-1)](h)
		if h.upTo(3) == 0 {
			h.settle()
		}
		for range h.upTo(3) {
			h.reconcile()
			if h.upTo(3) > 0 {
				h.act()
			}
		}
	}
}

func editJob(h history) {
	edit := h.oneOf("image=v1", "image=v2", "image=v3", "image=sick", "image=crash", "note=a", "note=b", "mem=200", "mem=-",
		"stopped", "stopped=-", "stopped=-", "where=meta.rack:a", "where=-", "count", "count", "count")
	if edit == "count" {
		edit = fmt.Sprint("count=", h.upTo(5))
		if h.job.Type.PerNode() {
			edit = "count=1"
		}
	}
	h.draw.Log("job", edit)
	h.submit(parseOptions(edit))
}

func upsetAlloc(h history) {
	live := slices.DeleteFunc(h.allocs(), func(a *model.Alloc) bool {
		return a.Report == nil || !a.Report.Live() || h.node(a.Node).Liveness != model.Reachable
	})
	if len(live) == 0 {
		return
	}
	a := live[h.upTo(len(live)-1)]
	what := h.oneOf("stop", "sicken", string(model.CauseTaskFailed), string(model.CauseInterrupted), string(model.CauseFinished))
	h.draw.Log(what, a.Name(), a.Node)
	switch what {
	case "stop":
		h.stopAlloc(a.ID)
	case "sicken":
		h.setCheck(a.ID, model.CheckFailing)
	default:
		h.end(a.ID, model.Cause(what))
	}
}

func orderNode(h history) {
	words := []string{h.oneOf(h.nodeNames()...), h.oneOf("drain", "drain=30s", "ineligible", "eligible", "eligible", "busy", "critical", "calm", "shutdown", "serving", "squatted")}
	h.draw.Log(words)
	h.changeNode(words[0], words[1])
}

func loseNode(h history) {
	words := []string{h.oneOf(h.nodeNames()...), h.oneOf("away", "unreachable", "unreachable", "reachable", "reachable")}
	h.draw.Log(words)
	h.changeNode(words[0], words[1])
}

func operate(h history) {
	what := h.oneOf("promote", "promote", "pause", "resume", "fail", "rebalance", "collect", "term", "time", "time", "stall", "stall", "majority")
	h.draw.Log(what)
	switch what {
	case "rebalance":
		h.ledger.Rebalance = true
	case "stall":
		step := h.oneOf("confirm", "answer", "start", "judge", "end")
		h.stalled[step] = !h.stalled[step]
		h.draw.Log(h.stalled)
	case "majority":
		h.minority = !h.minority
	case "collect":
		h.collect()
	case "term":
		h.term = h.term.Next(uint32(h.term))
	case "time":
		h.pass(time.Duration(h.upTo(700)) * time.Second)
	default:
		_ = h.operate(what) // most of the time there is nothing to act on
	}
}

// expectConverged repairs all that is wrong, and expects exactly the allocs that the job asks for.
func (h history) expectConverged() {
	h.draw.Log("repair")
	clear(h.stalled)
	clear(h.squatted)
	for _, name := range h.nodeNames() {
		for _, state := range []string{"reachable", "eligible", "calm", "serving"} {
			h.changeNode(name, state)
		}
	}
	for i := range 7 {
		h.addNode(fmt.Sprint("spare", i), parseOptions(fmt.Sprint("rack=", i)))
	}
	h.submit(parseOptions("image=final stopped=- where=- mem=- port=-"))
	h.settle()
	h.pass(time.Minute)
	if h.operate("promote") == nil {
		h.settle()
	}
	h.pass(time.Hour)

	for _, group := range h.job.Groups {
		slots := map[string]bool{}
		for _, a := range h.allocs() {
			if a.Ended() || a.Group != group.Name {
				continue
			}
			slot := a.Name()
			if h.job.Type.PerNode() {
				slot += string(a.Node)
			}
			if slots[slot] || a.Revision != h.job.Revision || a.Canary || a.Status(h.node(a.Node), h.now) != model.AllocRunning {
				h.t.Fatalf("%s on %s is left over: %+v", a.Name(), a.Node, a.Placement)
			}
			slots[slot] = true
		}
		want := group.Count
		for _, short := range h.ledger.Waiting {
			// Two sides of a partition may each have given one node an index, which distinct_hosts keeps apart.
			if short.Group == group.Name && short.ForData && (h.options.has("distinct_hosts") || h.options.has("port")) {
				want -= short.Count
			}
		}
		if !h.job.Type.PerNode() && len(slots) != want {
			h.t.Fatalf("group %s has %d allocs, not %d", group.Name, len(slots), want)
		}
	}
	if d := h.deployment(); d != nil && d.Status != model.DeploymentSuccessful {
		h.t.Fatalf("the deployment is %s: %+v", d.Status, d.Groups)
	}
}

// roomy gives every node room for all that a job may ask, so that nothing has to wait for good.
func (h history) roomy() {
	for _, name := range h.nodeNames() {
		h.editNode(name, func(n *model.NodeState) { n.Total.MemoryMB, n.Total.CPU = 100_000, 100_000 })
	}
}

func TestAnyHistoryConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		h.happen(editJob, upsetAlloc, orderNode, loseNode, operate)
		h.roomy()
		h.expectConverged()
	})
}

// partition runs a history on two sides, and heals it.
func (h history) partition(events ...func(history)) {
	names := h.nodeNames()
	at := *h.index
	minority := history{h.split(names[:1+h.upTo(len(names)/2-1)]...), h.draw}
	h.draw.Log("majority")
	h.happen(events...)
	h.draw.Log("minority")
	minority.happen(events...)
	h.draw.Log("heal")
	h.heal(minority.world, at)
}

func TestAnyPartitionConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		h.happen(editJob, upsetAlloc, operate)
		h.partition(editJob, upsetAlloc, orderNode, operate)
		h.happen(upsetAlloc, operate)
		h.roomy()
		h.expectConverged()
	})
}

func (w *world) running() int {
	n := 0
	for _, a := range w.allocs() {
		if a.Cause() == "" && a.Status(w.node(a.Node), w.now) == model.AllocRunning {
			n++
		}
	}
	return n
}

func TestHealingNeverDipsBelowTheCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := history{newWorld(t), t}
		for i := range 2 + h.upTo(4) {
			h.addNode(fmt.Sprint("n", i), parseOptions("mem=100000 cpu=100000"))
		}
		h.submit(parseOptions(fmt.Sprint("count=", 1+h.upTo(6)), h.oneOf("", "update=1"), h.oneOf("", "survivor=keep_replacement")))
		h.settle()
		scale := func(h history) { h.submit(parseOptions(fmt.Sprint("count=", 1+h.upTo(6)))) }
		h.partition(scale, upsetAlloc, func(h history) { h.pass(time.Minute) })

		count := h.job.Groups[0].Count
		serving := func() int {
			indexes := map[int]bool{}
			for _, a := range h.allocs() {
				if a.Cause() == "" && a.Status(h.node(a.Node), h.now) == model.AllocRunning {
					indexes[a.Index] = true
				}
			}
			return len(indexes)
		}
		floor := min(count, serving())
		for busy := true; busy; {
			planned, acted := h.reconcile(), h.act()
			busy = planned || acted
			if h.running() < floor {
				t.Fatalf("%d allocs run, and %d did when the partition healed", h.running(), floor)
			}
		}
		h.pass(time.Hour)
		if h.running() != count {
			t.Fatalf("%d allocs run, not %d", h.running(), count)
		}
	})
}

func TestRolloutKeepsWithinMaxParallel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := history{newWorld(t), t}
		nodes, parallel := 2+h.upTo(4), 1+h.upTo(1)
		for i := range nodes {
			h.addNode(fmt.Sprint("n", i), nil)
		}
		kind := h.oneOf("type=system count=1", "type=service", "type=service port=80", "type=service sticky")
		h.submit(parseOptions(fmt.Sprint("update=", parallel, " count=", nodes), kind))
		h.settle()
		h.submit(parseOptions("image=v2"))
		for range 60 {
			switch event := h.oneOf("plan", "plan", "act", "act", "act", "term", "busy", "calm", "image=v3", "image=v4"); {
			case event == "plan":
				h.reconcile()
			case event == "act":
				h.act()
			case event == "term":
				h.term = h.term.Next(1)
			case strings.HasPrefix(event, "image"):
				h.submit(parseOptions(event))
			default:
				h.changeNode(h.oneOf(h.nodeNames()...), event)
			}
			healthy := slices.DeleteFunc(h.allocs(), func(a *model.Alloc) bool {
				return a.Report == nil || a.Report.Cause != "" || a.Report.Health.Verdict != model.Healthy
			})
			if len(healthy) < nodes-parallel {
				t.Fatalf("only %d of %d allocs are healthy, with max_parallel = %d", len(healthy), nodes, parallel)
			}
		}
	})
}
