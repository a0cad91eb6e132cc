package sim

import (
	"cmp"
	"context"
	"time"

	"caravan/agent"
	"caravan/agent/steward"
	"caravan/model"
	"caravan/store"
)

// clientPatience is how long a person waits for an answer.
const clientPatience = 30 * time.Second

// ask makes a request of the node's agent. An answer counts only if the agent lived to give it.
func (n *Node) ask(what string, request func(context.Context, *agent.Agent) error) error {
	l := n.current()
	if l == nil || l.ctx.Err() != nil {
		return errDead
	}
	ctx, cancel := context.WithTimeout(l.ctx, clientPatience)
	defer cancel()
	n.say("is asked to %s", what)
	err := request(ctx, l.agent)
	if l.ctx.Err() != nil {
		return errDead
	}
	n.say("answers the request to %s: error %v", what, err)
	return err
}

// Do sends a request about a job to the node.
func (n *Node) Do(what, job string, request steward.Request) error {
	var receipt steward.Receipt
	asked := time.Now()
	request.Job, request.Eval = keyOf(job), cmp.Or(request.Eval, model.NewID[model.EvalID]())
	err := n.ask(what+" "+job, func(ctx context.Context, a *agent.Agent) (err error) {
		receipt, err = a.Jobs().Do(ctx, request)
		return err
	})
	if err == nil {
		n.world.mu.Lock()
		defer n.world.mu.Unlock()
		var stopper *Node
		if request.Stop != nil || request.StopAlloc != nil {
			stopper = n
		}
		n.world.checkReceipt(what+" "+job, asked, stopper, n.world.requests[receipt.Request]...)
	}
	return err
}

// Submit registers a job, or a new version of it.
func (n *Node) Submit(job Job) error {
	compiled, err := job.compile()
	if err != nil {
		n.world.t.Errorf("the job %s is not valid: %v", job.Name, err)
		return err
	}
	return n.Do("submit", job.Name, steward.Request{Submit: &steward.Submit{Job: compiled}})
}

// Scale sets a job's count.
func (n *Node) Scale(job string, count int) error {
	return n.Do("scale", job, steward.Request{Scale: &steward.Scale{Group: group, Count: &count}})
}

// StopJob stops a job.
func (n *Node) StopJob(job string) error {
	return n.Do("stop", job, steward.Request{Stop: &steward.Stop{}})
}

// Purge stops a job and deletes it.
func (n *Node) Purge(job string) error {
	return n.Do("purge", job, steward.Request{Stop: &steward.Stop{Purge: true}})
}

// Dispatch launches a child of a parameterized job that takes the meta key "order". No two orders may be alike.
func (n *Node) Dispatch(job, order string) error {
	return n.Do("dispatch", job, steward.Request{Dispatch: &steward.Dispatch{Meta: map[string]string{"order": order}}})
}

// SetVariable sets a variable to a value that it has never had, or with "" deletes it.
func (n *Node) SetVariable(path, value string) error {
	_, err := n.changeVariable(path, value, nil)
	return err
}

// CheckAndSet is SetVariable, if the variable is still as this node sees it. It returns the index that it has won.
func (n *Node) CheckAndSet(path, value string) (index model.Index, won bool, err error) {
	asked := time.Now()
	index = Read(n, func(v *store.View) model.Index {
		if seen := v.Variable(model.VariableKey{Namespace: model.DefaultNamespace, Path: path}); seen != nil {
			return seen.ModifyIndex
		}
		return 0
	})
	result, err := n.changeVariable(path, value, &index)
	if err != nil {
		return index, false, err
	}
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	n.world.checkWinner(checkIndex{path, index}, value, asked, result)
	return index, !result.Conflict, nil
}

func (n *Node) changeVariable(path, value string, index *model.Index) (result agent.VariableResult, err error) {
	change := agent.VariableChange{Key: model.VariableKey{Namespace: model.DefaultNamespace, Path: path}, CheckIndex: index}
	what := "delete the variable " + path
	if value != "" {
		change.Items, what = map[string]string{"value": value}, "set the variable "+path+" to "+value
	}
	asked := time.Now()
	err = n.ask(what, func(ctx context.Context, a *agent.Agent) (err error) {
		result, err = a.ChangeVariable(ctx, change)
		return err
	})
	if err == nil && !result.Conflict {
		n.world.mu.Lock()
		defer n.world.mu.Unlock()
		n.world.checkVariableReceipt(what, asked, subject{store.KindVariable, path}, value, result.Write)
	}
	return result, err
}

// Variable returns the value that a variable has on this node, or "".
func (n *Node) Variable(path string) string {
	return Read(n, func(v *store.View) string { return subject{store.KindVariable, path}.valueIn(v) })
}

// Job returns the current version of a job on this node, or nil.
func (n *Node) Job(job string) *model.Job {
	return Read(n, func(v *store.View) *model.Job { return v.Job(keyOf(job)) })
}

// Steward returns the node that this one takes for a job's steward, or nil.
func (n *Node) Steward(job string) *Node {
	held := Read(n, func(v *store.View) *model.Stewardship { return v.Stewardship(keyOf(job)) })
	if held == nil {
		return nil
	}
	n.world.mu.Lock()
	defer n.world.mu.Unlock()
	return n.world.byID[held.Steward]
}

// Drain asks this node to have another drained, or with nil to have it take work again.
func (n *Node) Drain(other *Node, drain *model.Drain) error {
	what := "drain "
	if drain == nil {
		what = "end the drain of "
	}
	return n.ask(what+other.Name, func(ctx context.Context, a *agent.Agent) error { return a.Drain(ctx, other.ID, drain, true) })
}

// Forget vouches to this node that another runs nothing.
func (n *Node) Forget(other *Node) error {
	n.world.mu.Lock()
	n.world.waived = true
	n.world.mu.Unlock()
	return n.ask("forget "+other.Name, func(ctx context.Context, a *agent.Agent) error { return a.Forget(ctx, other.ID) })
}

// Must ends the test if a request has failed.
func (w *World) Must(err error) {
	w.t.Helper()
	w.Expect(err == nil, "a request failed: %v", err)
}
