package api

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/problem"
	"caravan/scheduler"
	"caravan/store"
)

func (h jobHandlers) why(c *call.Call) error {
	// Room on any node may change the answer.
	now, key := h.agent.Now(), c.Job()
	allocs := map[model.AllocID]render.Alloc{}
	var tickHeld string
	var problems []model.Problem
	job, err := lookUp(h.backend, c, "job "+key.String(), append(jobsTopics(), nodeTopics()...), func(v *store.View) *render.Job {
		if v.Job(key) == nil {
			return nil
		}
		for _, a := range render.Allocs(v, v.Allocs(key), now) {
			allocs[a.ID] = a
		}
		tickHeld, problems = v.Ledger(key).TickHeld, problem.OfJob(v, v.Job(key), now)
		return render.GatherJob(v, v.Job(key), now)
	})
	if err != nil {
		return err
	}
	explanation, err := h.agent.Jobs().Why(key)
	if err != nil {
		return err
	}
	reasons := slices.DeleteFunc(explanation.Allocs, func(r scheduler.Reason) bool { return allocs[r.Alloc].Alloc == nil })
	slices.SortFunc(reasons, func(a, b scheduler.Reason) int {
		return cmp.Compare(allocs[b.Alloc].CreateIndex, allocs[a.Alloc].CreateIndex)
	})
	return c.Reply(wire.Why{
		Namespace: key.Namespace, JobID: key.ID, Summary: jobSentence(job, tickHeld), AllocsTotal: len(reasons),
		Allocs: render.Each(reasons[:min(len(reasons), wire.MaxSteps)], func(r scheduler.Reason) wire.AllocWhy {
			a := allocs[r.Alloc]
			return wire.AllocWhy{ID: r.Alloc, Name: r.Name, Node: r.Node, Status: a.State, Cause: a.Cause(), Sentence: r.Sentence}
		}),
		Problems:   render.Each(problems, wire.NoticeOf),
		Unplaced:   render.Each(explanation.Unplaced, func(u scheduler.Unplaced) wire.Unplaced { return unplaced(c.Caller, u) }),
		PassedOver: h.passedOver(c.Caller, explanation.PassedOver),
	})
}

// passedOver lists the nodes that were avoided for their pressure, as a reader may see them.
func (b *backend) passedOver(reader access.Caller, refusals []scheduler.NodeRefusal) []wire.PassedOver {
	shown := render.Each(refusals, func(r scheduler.NodeRefusal) scheduler.NodeRefusal {
		r.Refusal = reader.ShownRefusal(r.Refusal)
		return r
	})
	return render.PassedOver(shown, func(id model.NodeID) *model.NodeState { return reader.ShownNode(b.node(id)) })
}

func unplaced(reader access.Caller, u scheduler.Unplaced) wire.Unplaced {
	return wire.Unplaced{
		Group: u.Group, Count: u.Count, Held: u.Held,
		Refusals: render.Each(u.Nodes, func(r scheduler.NodeRefusal) wire.Refusal {
			return wire.Refusal{Node: r.NodeName, Refusal: reader.ShownRefusal(r.Refusal)}
		}),
	}
}

func jobSentence(job *render.Job, tickHeld string) string {
	switch {
	case job.Stopped:
		return fmt.Sprintf("Job %s was stopped.", job.Key)
	case tickHeld != "":
		return fmt.Sprintf("Job %s is held back: %s.", job.Key, tickHeld)
	case job.Launches():
		return fmt.Sprintf("Job %s runs nothing itself; of the jobs that it launched, %d are pending, %d running and %d dead.",
			job.Key, job.Children.Pending, job.Children.Running, job.Children.Dead)
	}
	n := job.Total()
	sentence := fmt.Sprintf("Job %s has %d running", job.Key, n.Running)
	for _, other := range []struct {
		count int
		state string
	}{
		{n.Starting, "starting"}, {n.Queued, "waiting for a node"}, {n.Complete, "complete"},
		{n.Failed, "failed"}, {n.Lost, "lost"}, {n.Unknown, "unknown"},
	} {
		if other.count > 0 {
			sentence += fmt.Sprintf(", %d %s", other.count, other.state)
		}
	}
	return sentence + "."
}

func (h jobHandlers) jobRemnants(c *call.Call) error {
	job := c.Job()
	found, err := call.Query(c, h.store, append(nodeTopics(), store.JobTopic(job)), func(v *store.View) []wire.Remnant {
		found := []wire.Remnant{}
		for _, report := range v.Remnants() {
			if node := v.Node(report.Node); report.Job == job {
				found = append(found, wire.Remnant{ID: report.Alloc, NodeName: node.Name, Liveness: wire.Liveness(node.Liveness.String())})
			}
		}
		return found
	})
	if err != nil {
		return err
	}
	return call.ReplyList(c, found, call.Itself)
}
