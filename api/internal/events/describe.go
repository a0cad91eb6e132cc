package events

import (
	"reflect"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/internal/render"
	"caravan/catalog"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// describe returns the events that the subscriber wants. Records that have been collected make none.
func (f *Feed) describe(v *store.View, changed []subject) (events []*Event) {
	var allocs []*model.Alloc
	for _, s := range changed {
		switch s.topic {
		case nomad.TopicJob:
			events = append(events, f.jobEvent(v, s.job))
		case nomad.TopicAllocation:
			if a := v.Alloc(model.AllocID(s.id)); a != nil {
				allocs = append(allocs, a)
			}
		case nomad.TopicDeployment:
			events = append(events, deploymentEvent(v, s))
		case nomad.TopicEvaluation:
			events = append(events, f.evalEvent(v, s))
		case nomad.TopicService:
			events = append(events, f.serviceEvents(v, catalog.Key{Namespace: s.job.Namespace, Name: s.id})...)
		case nomad.TopicNode:
			events = append(events, f.nodeEvent(v, s))
		case nomad.TopicNodePool:
			events = append(events, f.poolEvents(v)...)
		case topicToken:
			events = append(events, f.tokenEvent(v, s))
		default:
		}
	}
	events = append(events, render.Each(render.Allocs(v, allocs, f.options.Now()), allocEvent)...)
	return slices.DeleteFunc(events, func(e *Event) bool { return e == nil || !f.options.Interest.wants(e) })
}

// jobEvent returns nil if the subscriber knows the job as it is. Clients act on JobRegistered as on a deploy, so it is
// kept for a new version. Other changes have the types that Nomad gives them, which name their causes.
func (f *Feed) jobEvent(v *store.View, key model.JobKey) *Event {
	event := &Event{Topic: nomad.TopicJob, Key: key.ID, Namespace: key.Namespace}
	known, job := f.jobs[key], v.Job(key)
	shown := known
	if job == nil {
		delete(f.jobs, key)
		shown.Status = scheduler.JobDead
	} else {
		shown = render.Current(v, job, f.options.Now())
		f.jobs[key] = shown
	}
	newVersion := job != nil && (known.Job == nil || known.Revision != job.Revision)
	switch {
	case shown.Job == nil:
		return nil
	case job == nil || newVersion && job.Stopped:
		event.Type = "JobDeregistered"
	case newVersion:
		event.Type = "JobRegistered"
	case known.Status == shown.Status && known.ModifyIndex == job.ModifyIndex:
		return nil
	case shown.Status == scheduler.JobRunning:
		event.Type = "PlanResult"
	default:
		event.Type = "AllocationUpdated"
	}
	event.deletion = job == nil
	event.payload = func(reader access.Caller) (Payload, error) {
		full, err := shown.Full(reader.SeesPasswords())
		return Payload{Job: full, Deleted: job == nil}, err
	}
	return event
}

func allocEvent(a render.Alloc) *Event {
	s := subject{nomad.TopicAllocation, a.Job, string(a.ID)}
	event := s.event("AllocationUpdated", func() Payload { return Payload{Allocation: a.Detail()} })
	event.FilterKeys = append(event.FilterKeys, string(a.Deployment))
	return event
}

func deploymentEvent(v *store.View, s subject) *Event {
	d := v.Deployment(model.DeploymentID(s.id))
	if d == nil {
		return nil
	}
	deployment := render.Deployment(v, d)
	return s.event("DeploymentStatusUpdate", func() Payload { return Payload{Deployment: deployment} })
}

func (f *Feed) evalEvent(v *store.View, s subject) *Event {
	var eval *nomad.Evaluation
	if s.id == "" {
		eval = f.blockedEval(v, s.job)
	} else if stored := v.Evaluation(model.EvalID(s.id)); stored != nil {
		eval = render.Evaluation(stored)
	}
	if eval == nil {
		return nil
	}
	s.id = eval.ID
	event := s.event("EvaluationUpdated", func() Payload { return Payload{Evaluation: eval} })
	event.FilterKeys = append(event.FilterKeys, eval.DeploymentID)
	return event
}

// blockedEval returns the evaluation that stands for a job's waiting work, if it has come, changed or ended.
func (f *Feed) blockedEval(v *store.View, key model.JobKey) *nomad.Evaluation {
	known, job := f.blocked[key], v.Job(key)
	var blocked *model.Evaluation
	if job != nil {
		blocked = render.Blocked(v, job)
	}
	switch {
	case known == nil && blocked == nil, known != nil && blocked != nil && reflect.DeepEqual(known.Waiting, blocked.Waiting):
		return nil
	case blocked != nil:
		f.blocked[key] = blocked
		return render.Evaluation(blocked)
	}
	delete(f.blocked, key)
	ended := render.Evaluation(known)
	ended.Status, ended.StatusDescription, ended.FailedTGAllocs, ended.QueuedAllocations = nomad.EvalStatusComplete, "", nil, nil
	ended.ModifyIndex = uint64(v.Index(store.JobTopic(key)))
	if job == nil || job.Stopped {
		ended.Status = nomad.EvalStatusCancelled
	}
	return ended
}

// serviceEvents tells how a service's instances differ from those that the subscriber knows of.
func (f *Feed) serviceEvents(v *store.View, service catalog.Key) (events []*Event) {
	tell := func(kind string, endpoints []model.Endpoint) {
		for _, e := range endpoints {
			s := subject{nomad.TopicService, e.Alloc.Job, e.ID}
			event := s.event(kind, func() Payload { return Payload{Service: render.Registration(e)} })
			event.FilterKeys = append(event.FilterKeys, e.Name)
			events = append(events, event)
		}
	}
	registered, deregistered := f.services.Advance(service, v.Catalog().Service(service))
	tell("ServiceRegistration", registered)
	tell(serviceGone, deregistered)
	return events
}

func (f *Feed) nodeEvent(v *store.View, s subject) *Event {
	n, kind := v.Node(model.NodeID(s.id)), "NodeRegistration"
	switch {
	case n == nil:
		return nil
	case n.Control.Forgotten:
		kind = "NodeDeregistration"
	case n.Control.Drain != nil:
		kind = "NodeDrain"
	}
	reader := f.options.Interest.caller
	return s.event(kind, func() Payload { return Payload{Node: access.Shown(reader, render.Node(reader.ShownNode(n)))} })
}

func (f *Feed) poolEvents(v *store.View) (events []*Event) {
	tell := func(kind string, pools, except map[string]*nomad.NodePool) {
		for name, pool := range pools {
			if except[name] == nil {
				events = append(events, subject{topic: nomad.TopicNodePool, id: name}.event(kind, func() Payload { return Payload{NodePool: pool} }))
			}
		}
	}
	known := f.pools
	f.pools = render.Pools(v)
	tell("NodePoolUpserted", f.pools, known)
	tell(poolGone, known, f.pools)
	return events
}

func (f *Feed) tokenEvent(v *store.View, s subject) *Event {
	id, tokens := model.TokenID(s.id), v.Tokens()
	token, kind := f.tokens[id], tokenGone
	delete(f.tokens, id)
	if at := slices.IndexFunc(tokens, func(t *model.Token) bool { return t.ID == id }); at >= 0 {
		token, kind = tokens[at], "ACLTokenUpserted"
		f.tokens[id] = token
	}
	if token == nil {
		return nil
	}
	return s.event(kind, func() Payload { return Payload{ACLToken: render.Token(token)} })
}
