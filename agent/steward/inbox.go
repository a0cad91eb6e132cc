package steward

import (
	"sync"

	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// news is what has changed since the steward last looked. However many changes come, each job is named once.
type news struct {
	jobs     map[model.JobKey]bool
	nodes    bool // a node came, went or changed: any job may be affected, and its steward too
	room     bool // waiting work may fit now
	drains   bool // an alloc ended on a draining node
	served   bool // waiting work has been placed, or is gone
	standing bool
}

// inbox turns the store's changes into news.
type inbox struct {
	self   model.NodeID
	ready  bell.Bell
	closed chan struct{}
	// own is set while the steward itself writes. The store's lock guards it.
	own bool

	mu   sync.Mutex
	news news
	// waiting has every job in the cluster, whoever its steward, that has work without a node.
	waiting waitlist
}

func newInbox(self model.NodeID) *inbox {
	return &inbox{
		self: self, ready: bell.New(), closed: make(chan struct{}),
		news: news{jobs: map[model.JobKey]bool{}}, waiting: newWaitlist(),
	}
}

func (in *inbox) start(v *store.View) {
	for _, job := range v.Jobs() {
		in.noteWaiting(v, job.Key)
	}
	in.flag(func(n *news) { n.nodes = true })
}

func (in *inbox) flag(set func(*news)) {
	in.mu.Lock()
	set(&in.news)
	in.mu.Unlock()
	in.ready.Ring()
}

func (in *inbox) take() news {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.news
	in.news = news{jobs: map[model.JobKey]bool{}}
	return taken
}

func (in *inbox) note(v *store.View, change store.Change) {
	switch change.Kind {
	case store.KindNode, store.KindControl, store.KindMember, store.KindLiveness:
		in.flag(func(n *news) { n.nodes = true })
	case store.KindCopy, store.KindDataOrder:
		users := v.DataUsers(change)
		in.flag(func(n *news) {
			n.room = true // work that names the storage may be waiting for it
			for _, key := range users {
				n.jobs[key] = true
			}
		})
	case store.KindHealth:
		in.noteHealth(change)
	case store.KindLedger:
		in.noteWaiting(v, change.Job)
	case store.KindReport:
		in.noteReport(v, change)
	case store.KindPlacement:
		if change.New == nil && v.Report(change.Alloc) == nil {
			in.flag(func(n *news) { n.room = true })
		}
		in.noteJob(v, change.Job)
	case store.KindVersion:
		in.noteWaiting(v, change.Job)
		in.noteJob(v, change.Job)
	case store.KindDeployment, store.KindEvaluation:
		in.noteJob(v, change.Job)
	case store.KindJob, store.KindStewardship:
		in.noteWaiting(v, change.Job)
		// Whoever the steward is, it may be this node's turn to take over, or to let go.
		if !in.own {
			in.flag(func(n *news) { n.jobs[change.Job], n.room = true, n.room || v.Job(change.Job) == nil })
		}
	default:
	}
}

func (in *inbox) noteJob(v *store.View, key model.JobKey) {
	if !in.own && in.stewards(v, key) {
		in.flag(func(n *news) { n.jobs[key] = true })
	}
}

// stewards reports whether a job is this node's, or nobody's.
func (in *inbox) stewards(v *store.View, key model.JobKey) bool {
	held := v.Stewardship(key)
	return held == nil || held.Steward == in.self
}

func (in *inbox) noteHealth(change store.Change) {
	old, _ := change.Old.(*model.NodeHealth)
	is, _ := change.New.(*model.NodeHealth)
	switch {
	case old == nil || is == nil || old.StoreFailing != is.StoreFailing:
		in.flag(func(n *news) { n.nodes = true })
	case old.Pressure != is.Pressure:
		in.flag(func(n *news) { n.room = true })
	}
}

func (in *inbox) noteReport(v *store.View, change store.Change) {
	old, _ := change.Old.(*model.Report)
	is, _ := change.New.(*model.Report)
	if old != nil && is != nil && old.Live() == is.Live() && old.Cause == is.Cause &&
		old.Health.Verdict == is.Health.Verdict && old.Health.Deployment == is.Health.Deployment && old.Status() == is.Status() &&
		(old.Data == nil) == (is.Data == nil) {
		// Events and check results bear on decisions, but prompt none.
		return
	}
	if wasLive := old == nil || old.Live(); wasLive && (is == nil || !is.Live()) {
		node := v.Node(change.Node)
		in.flag(func(n *news) { n.room, n.drains = true, n.drains || node != nil && node.Control.Drain != nil })
	}
	in.noteJob(v, change.Job)
}

func (in *inbox) noteWaiting(v *store.View, key model.JobKey) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.waiting.has(key) {
		in.news.served = true
		in.ready.Ring()
	}
	if job := v.Job(key); job != nil && len(v.Ledger(key).Waiting) > 0 {
		in.waiting.add(job)
	} else if next, ok := in.waiting.remove(key); ok && in.stewards(v, next) {
		in.news.jobs[next] = true
	}
}

// waitingAbove returns the first of each line of waiting jobs that have a higher priority.
func (in *inbox) waitingAbove(priority int) []model.JobKey {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.waiting.firstsAbove(priority)
}
