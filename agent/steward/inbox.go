package steward

import (
	"sync"

	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// inbox turns the store's changes into news, which it gathers until the loop takes it.
type inbox struct {
	self  model.NodeID
	ready bell.Bell

	mu   sync.Mutex
	news news
	// named has every job that a caravan_after has named since the agent started.
	named map[model.JobKey]bool
}

func newInbox(self model.NodeID) *inbox {
	return &inbox{self: self, ready: bell.New(), news: news{jobs: map[model.JobKey]bool{}}, named: map[model.JobKey]bool{}}
}

// start takes all that is stored for news.
func (in *inbox) start(v *store.View) {
	for _, job := range v.Jobs() {
		in.noteWaiting(job.Key, v.Ledger(job.Key))
		in.learnNames(job)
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
	in.noteNamed(v, change)
	switch change.Kind {
	case store.KindNode, store.KindControl, store.KindMember, store.KindLiveness, store.KindSchedulerConfig:
		in.flag(func(n *news) { n.nodes = true })
	case store.KindCopy, store.KindDataOrder:
		users := v.DataUsers(change)
		in.flag(func(n *news) {
			n.room = true // work that names the storage may be waiting for it
			for _, key := range users {
				n.jobs[key] = true
			}
		})
	case store.KindPreparation:
		in.noteJob(v, change.Job)
	case store.KindHealth:
		in.noteHealth(change)
	case store.KindReport:
		in.noteReport(v, change)
	case store.KindReceipt:
		in.flag(func(n *news) { n.receipts = true })
	case store.KindLedger:
		old, _ := change.Old.(*model.Ledger)
		in.noteWaiting(change.Job, old, v.Ledger(change.Job))
	case store.KindPlacement:
		if change.New == nil && v.Report(change.Alloc) == nil {
			in.flag(func(n *news) { n.room = true })
		}
		in.notePeersWrite(v, change)
	case store.KindVersion:
		in.noteWaiting(change.Job, v.Ledger(change.Job))
		in.notePeersWrite(v, change)
	case store.KindDeployment, store.KindEvaluation, store.KindTick:
		in.notePeersWrite(v, change)
	case store.KindJob, store.KindStewardship:
		in.noteWaiting(change.Job, v.Ledger(change.Job))
		// Whoever the steward is, it may be this node's turn to take over, or to let go.
		if deleted := change.Kind == store.KindJob && v.Job(change.Job) == nil; deleted || !change.Own {
			in.flag(func(n *news) { n.jobs[change.Job], n.room = true, n.room || deleted })
		}
	default:
	}
}

func (in *inbox) learnNames(job *model.Job) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, key := range job.Dependencies() {
		in.named[key] = true
	}
}

// noteNamed passes on any change to a job that others wait for. Even the result of one check may make it ready.
func (in *inbox) noteNamed(v *store.View, change store.Change) {
	if change.Kind == store.KindJob || change.Kind == store.KindVersion {
		if job := v.Job(change.Job); job != nil {
			in.learnNames(job)
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.named[change.Job] {
		if in.news.named == nil {
			in.news.named = map[model.JobKey]bool{}
		}
		in.news.named[change.Job] = true
		in.ready.Ring()
	}
}

// notePeersWrite is for the records that only stewards write. What this one wrote itself needs no further pass.
func (in *inbox) notePeersWrite(v *store.View, change store.Change) {
	if !change.Own {
		in.noteJob(v, change.Job)
	}
}

func (in *inbox) noteJob(v *store.View, key model.JobKey) {
	if isOwn(in.self, key, v) {
		in.flag(func(n *news) { n.jobs[key] = true })
	}
}

// isOwn reports whether a job is a node's, or nobody's.
func isOwn(node model.NodeID, key model.JobKey, v *store.View) bool {
	held := v.Stewardship(key)
	return held == nil || held.Steward == node
}

// noteStale has the jobs looked at again whose records changed while a decision about them was being made.
func (in *inbox) noteStale(premises []premise) {
	for _, p := range premises {
		in.flag(func(n *news) { n.jobs[p.key] = true })
	}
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
		(old.Data == nil) == (is.Data == nil) && old.Restart.Turn == is.Restart.Turn && old.Restart.Stage == is.Restart.Stage {
		// Events and check results bear on decisions, but prompt none.
		return
	}
	if wasLive := old == nil || old.Live(); wasLive && (is == nil || !is.Live()) {
		node := v.Node(change.Node)
		in.flag(func(n *news) { n.room, n.drains = true, n.drains || node != nil && node.Control.Drain != nil })
	}
	if collected := change.Own && is == nil; !collected {
		in.noteJob(v, change.Job)
	}
}

// noteWaiting names a job if any of its ledgers, which may be nil, has work that waits for room.
func (in *inbox) noteWaiting(key model.JobKey, ledgers ...*model.Ledger) {
	for _, ledger := range ledgers {
		if ledger != nil && ledger.WaitsForRoom() {
			in.flag(func(n *news) { n.waiting = append(n.waiting, key) })
			return
		}
	}
}
