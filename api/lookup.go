package api

import (
	"caravan/api/internal/call"
	"caravan/model"
	"caravan/store"
)

func topicsOf(kinds ...store.Kind) []store.Topic {
	topics := make([]store.Topic, len(kinds))
	for i, kind := range kinds {
		topics[i] = kind.Topic()
	}
	return topics
}

// allocTopics covers allocs, whose status also depends on their nodes' liveness.
func allocTopics() []store.Topic {
	return topicsOf(store.KindPlacement, store.KindReport, store.KindLiveness)
}

// jobsTopics covers jobs with their status and summaries.
func jobsTopics() []store.Topic {
	return append(allocTopics(), topicsOf(store.KindJob, store.KindVersion, store.KindLedger)...)
}

func nodeTopics() []store.Topic {
	return topicsOf(store.KindNode, store.KindControl, store.KindHealth, store.KindLiveness)
}

// jobTopics covers one job. A parent's summary counts its children, whose changes are not among its own.
func (s *Server) jobTopics(key model.JobKey) []store.Topic {
	if job := store.Get(s.store, func(v *store.View) *model.Job { return v.Job(key) }); job != nil && job.Launches() {
		return jobsTopics()
	}
	return []store.Topic{store.JobTopic(key)}
}

// lookUp is a blocking query for one thing, whose name is for the error. A client may have had its ID from another
// node a moment ago, so this node catches up with its peers before it says that there is no such thing.
func lookUp[T any](s *Server, c *call.Call, name string, topics []store.Topic, gather func(*store.View) *T) (*T, error) {
	found, err := call.Query(c, s.store, topics, gather)
	if found != nil || err != nil {
		return found, err
	}
	s.agent.Cluster().CatchUp(c.Context())
	found = call.Read(c, s.store, topics, gather)
	if found == nil {
		return nil, model.NotFound.Errorf("%s not found", name)
	}
	return found, nil
}

// lookUpJob is [lookUp] for something about the job that the path names.
func lookUpJob[T any](s *Server, c *call.Call, gather func(*store.View, *model.Job) *T) (*T, error) {
	key := c.Job()
	return lookUp(s, c, "job "+key.String(), s.jobTopics(key), func(v *store.View) *T {
		if job := v.Job(key); job != nil {
			return gather(v, job)
		}
		return nil
	})
}

func (s *Server) findJob(c *call.Call) (*model.Job, error) {
	return lookUpJob(s, c, func(_ *store.View, job *model.Job) *model.Job { return job })
}

func (s *Server) findAlloc(c *call.Call, id model.AllocID) (*model.Alloc, error) {
	return lookUp(s, c, "alloc "+string(id), allocTopics(), func(v *store.View) *model.Alloc {
		if a := v.Alloc(id); a != nil && a.Listed() {
			return a
		}
		return nil
	})
}

func (s *Server) findNode(c *call.Call, id model.NodeID) (*model.NodeState, error) {
	return lookUp(s, c, "node "+string(id), nodeTopics(), func(v *store.View) *model.NodeState { return v.Node(id) })
}

func (s *Server) node(id model.NodeID) *model.NodeState {
	return store.Get(s.store, func(v *store.View) *model.NodeState { return v.Node(id) })
}

func (s *Server) self() *model.NodeState { return s.node(s.agent.ID()) }

// index returns the index of the latest change of any kind.
func (s *Server) index() model.Index {
	return store.Get(s.store, func(v *store.View) model.Index { return v.Index(store.Topic{}) })
}
