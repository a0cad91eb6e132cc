package api

import (
	"cmp"

	"caravan/agent"
	"caravan/agent/steward"
	"caravan/api/internal/call"
	"caravan/api/internal/events"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// backend is what all handlers share: the agent, and the ways to find things in its store and to change them.
type backend struct {
	agent   *agent.Agent
	store   *store.Store
	events  *events.Broker
	cursors call.Cursors
	encoder render.Encoder
}

func topicsOf(kinds ...store.Kind) []store.Topic {
	topics := make([]store.Topic, len(kinds))
	for i, kind := range kinds {
		topics[i] = kind.Topic()
	}
	return topics
}

// A blocking query must watch every kind of record that its answer is derived from, or it sleeps through a change.

// versionTopics covers which version of each job is current.
func versionTopics() []store.Topic { return topicsOf(store.KindJob, store.KindVersion) }

// allocTopics covers allocs. One is listed once its version has come, and shows its node's name and liveness.
func allocTopics() []store.Topic {
	return topicsOf(store.KindPlacement, store.KindReport, store.KindVersion, store.KindNode, store.KindLiveness)
}

// jobsTopics covers jobs with their status and summaries.
func jobsTopics() []store.Topic {
	return append(allocTopics(), topicsOf(store.KindJob, store.KindLedger)...)
}

func nodeTopics() []store.Topic {
	return topicsOf(store.KindNode, store.KindControl, store.KindHealth, store.KindLiveness)
}

// jobTopics covers one job. A parent's summary counts its children, whose changes are not among its own.
func (b *backend) jobTopics(key model.JobKey) []store.Topic {
	if job := store.Get(b.store, func(v *store.View) *model.Job { return v.Job(key) }); job != nil && job.Launches() {
		return jobsTopics()
	}
	return []store.Topic{store.JobTopic(key)}
}

// lookUp is a blocking query for one thing, whose name is for the error.
func lookUp[T any](b *backend, c *call.Call, name string, topics []store.Topic, gather func(*store.View) *T) (*T, error) {
	if err := c.Await(b.store, topics...); err != nil {
		return nil, err
	}
	return lookUpNow(b, c, name, topics, gather)
}

// lookUpNow is [lookUp] without the wait. A client may have had the thing's ID from another node a moment ago, so
// this node catches up with its peers before it says that there is no such thing.
func lookUpNow[T any](b *backend, c *call.Call, name string, topics []store.Topic, gather func(*store.View) *T) (*T, error) {
	found := call.Read(c, b.store, topics, gather)
	if found == nil {
		b.agent.Cluster().CatchUp(c.Context())
		found = call.Read(c, b.store, topics, gather)
	}
	if found == nil {
		return nil, model.NotFound.Errorf("%s not found", name)
	}
	return found, nil
}

// lookUpJob is [lookUp] for something about the job that the path names.
func lookUpJob[T any](b *backend, c *call.Call, gather func(*store.View, *model.Job) *T) (*T, error) {
	key := c.Job()
	return lookUp(b, c, "job "+key.String(), b.jobTopics(key), func(v *store.View) *T {
		if job := v.Job(key); job != nil {
			return gather(v, job)
		}
		return nil
	})
}

func (b *backend) findJob(c *call.Call) (*model.Job, error) {
	return lookUpJob(b, c, func(_ *store.View, job *model.Job) *model.Job { return job })
}

// allocID returns the alloc that a call names. Only a job's action has a job in its path, and the alloc in a parameter.
func allocID(c *call.Call) model.AllocID {
	if c.Pattern == actionPath {
		return model.AllocID(c.Text("allocID"))
	}
	return model.AllocID(c.ID)
}

func (b *backend) findAlloc(c *call.Call) (*model.Alloc, error) {
	id := allocID(c)
	return lookUp(b, c, "alloc "+string(id), allocTopics(), func(v *store.View) *model.Alloc { return listedAlloc(v, id) })
}

// listedAlloc returns an alloc that users see, or nil.
func listedAlloc(v *store.View, id model.AllocID) *model.Alloc {
	if a := v.Alloc(id); a != nil && a.Listed() {
		return a
	}
	return nil
}

func (b *backend) findNode(c *call.Call, id model.NodeID) (*model.NodeState, error) {
	return lookUp(b, c, "node "+string(id), nodeTopics(), func(v *store.View) *model.NodeState { return v.Node(id) })
}

func (b *backend) node(id model.NodeID) *model.NodeState {
	return store.Get(b.store, func(v *store.View) *model.NodeState { return v.Node(id) })
}

func (b *backend) self() *model.NodeState { return b.node(b.agent.ID()) }

// index returns the index of the latest change of any kind.
func (b *backend) index() model.Index {
	return store.Get(b.store, func(v *store.View) model.Index { return v.Index(store.Topic{}) })
}

// do hands a request about the job in the path to that job's steward, unless a parameter was malformed.
func (b *backend) do(c *call.Call, request steward.Request) (steward.Receipt, error) {
	if err := c.Err(); err != nil {
		return steward.Receipt{}, err
	}
	request.Job = cmp.Or(request.Job, c.Job())
	return b.agent.Jobs().Do(c.Context(), request)
}

// change is [backend.do] for the requests that Nomad answers as it does a register.
func (b *backend) change(c *call.Call, request steward.Request) error {
	receipt, err := b.do(c, request)
	if err != nil {
		return err
	}
	return b.written(c, registered(receipt))
}

// write makes a change that any node may make, and answers once it is safe.
func (b *backend) write(c *call.Call, change func(*store.Tx) error) error {
	if err := b.agent.Write(c.Context(), change); err != nil {
		return err
	}
	return b.written(c, struct{}{})
}

// written answers a write.
func (b *backend) written(c *call.Call, reply any) error {
	c.SetIndex(b.index())
	return c.Reply(reply)
}

// targetNode returns the node that a call to /v1/client is about.
func (b *backend) targetNode(c *call.Call) model.NodeID {
	return cmp.Or(model.NodeID(c.Text("node_id")), b.agent.ID())
}
