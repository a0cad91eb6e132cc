package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"caravan/internal/bell"
	"caravan/internal/retry"
	"caravan/model"
	"caravan/store"
)

const (
	// keepPrepared is how long what was fetched ahead waits for its alloc to be offered, once it is no longer asked for.
	// The old alloc has to end first. Any longer, and a later deploy of the same file could get a stale artifact.
	keepPrepared = 2 * time.Minute
	// preparationProgressEvery is how often the cluster is told how far a pull has come.
	preparationProgressEvery = time.Second
)

// preparationKey names what a node has been asked to get ready for.
type preparationKey struct {
	slot   model.Slot
	digest model.Digest
}

// preparationOrder is what a steward asks for.
type preparationOrder struct {
	job      *model.Job
	preempts bool
}

// preparation is the work on one request.
type preparation struct {
	cancel   context.CancelFunc
	returned chan struct{}
	// preempts is rung if the request says so, which it may come to do only later.
	preempts bell.Bell
	// unasked is since when the steward has no longer listed it.
	unasked time.Time
}

// prepareAhead gets the node ready for the allocs that stewards mean to offer it.
func (a *Agent) prepareAhead(ctx context.Context) error {
	changed := bell.New()
	asking := map[model.JobKey]bool{} // guarded by the store's lock
	note := func(v *store.View, job model.JobKey) {
		asks := slices.ContainsFunc(v.Ledger(job).Preparing, func(r model.PreparationRequest) bool { return r.Node == a.ID() })
		if asks || asking[job] {
			changed.Ring()
		}
		delete(asking, job)
		if asks {
			asking[job] = true
		}
	}
	defer a.store.Watch(func(v *store.View, change store.Change) {
		if change.Kind == store.KindLedger {
			note(v, change.Job)
		} else if change.Node == a.ID() && !change.Own {
			changed.Ring() // a peer has brought back the answer of an earlier run
		}
	}, store.KindLedger.Topic(), store.KindPreparation.Topic())()
	a.store.Write(func(tx *store.Tx) {
		for _, job := range tx.Jobs() {
			note(tx.View, job.Key)
		}
	})
	if err := os.RemoveAll(a.aheadDir()); err != nil {
		a.log.Warn("cannot delete artifacts that were fetched ahead", "error", err)
	}

	var workers sync.WaitGroup
	defer workers.Wait()
	for running := map[preparationKey]*preparation{}; ; {
		asked := store.Get(a.store, func(v *store.View) map[preparationKey]*preparationOrder { return a.askedToPrepare(v, asking) })
		for key, order := range asked {
			if running[key] == nil {
				work, cancel := context.WithCancel(ctx)
				p := &preparation{cancel: cancel, returned: make(chan struct{}), preempts: bell.New()}
				running[key] = p
				workers.Go(func() {
					defer close(p.returned)
					a.prepare(work, key, order.job, p.preempts)
				})
			}
			running[key].unasked = time.Time{}
			if order.preempts {
				running[key].preempts.Ring()
			}
		}
		a.dropPreparations(running, asked)
		var again <-chan time.Time
		if len(running) > len(asked) {
			again = time.After(5 * time.Second)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *Agent) askedToPrepare(v *store.View, jobs map[model.JobKey]bool) map[preparationKey]*preparationOrder {
	asked := map[preparationKey]*preparationOrder{}
	for job := range jobs {
		for _, request := range v.Ledger(job).Preparing {
			for _, version := range v.Versions(job) {
				if group := version.Group(request.Group); request.Node == a.ID() && version.Revision == request.Revision && group != nil {
					slot := model.Slot{Job: job, Group: request.Group, Index: request.Index}
					asked[preparationKey{slot, group.RunDigest}] = &preparationOrder{version, request.Preempts}
				}
			}
		}
	}
	return asked
}

// prepare works on one request until it is done or called off.
func (a *Agent) prepare(ctx context.Context, key preparationKey, job *model.Job, preempts bell.Bell) {
	var mu sync.Mutex // a driver reports its progress from another goroutine
	answer := model.Preparation{Node: a.ID(), Slot: key.slot, RunDigest: key.digest}
	publish := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		before := answer
		change()
		if answer != before && ctx.Err() == nil {
			a.store.Write(func(tx *store.Tx) { tx.Put(new(answer)) })
		}
	}
	sometimes := rate.Sometimes{Interval: preparationProgressEvery}
	for pauses := retry.Backoff(2*time.Second, time.Minute); ; {
		final, err := a.runners.PrepareAhead(ctx, job, key.slot, func(message string) {
			sometimes.Do(func() { publish(func() { answer.Progress = message }) })
		})
		publish(func() {
			answer.Done, answer.Progress, answer.Failure, answer.Final = err == nil, "", "", final
			if err != nil {
				answer.Failure = err.Error()
			}
		})
		if err == nil {
			break
		}
		if retry.Sleep(ctx, pauses.NextBackOff()) != nil {
			return
		}
	}
	select {
	case <-preempts:
	case <-ctx.Done():
		return
	}
	a.runners.AwaitStartable(ctx, job, key.slot, func(lack string) { publish(func() { answer.Failure = lack }) })
	publish(func() { answer.Startable, answer.Failure = true, "" })
}

// dropPreparations ends the work that nobody will use, and deletes the answers that no work stands behind.
func (a *Agent) dropPreparations(running map[preparationKey]*preparation, asked map[preparationKey]*preparationOrder) {
	for key, p := range running {
		if asked[key] != nil {
			continue
		}
		if p.unasked.IsZero() {
			p.unasked = time.Now()
		}
		if store.Get(a.store, func(v *store.View) bool { return a.awaitsAlloc(v, key, time.Since(p.unasked)) }) {
			continue
		}
		p.cancel()
		<-p.returned
		a.collector.Discard(a.runners.AheadDir(key.slot, key.digest))
		delete(running, key)
	}
	a.store.Write(func(tx *store.Tx) {
		for _, answer := range tx.Node(a.ID()).Preparations {
			if running[preparationKey{answer.Slot, answer.RunDigest}] == nil {
				tx.Delete(answer)
			}
		}
	})
}

// awaitsAlloc reports whether a finished preparation has yet to be used.
func (a *Agent) awaitsAlloc(v *store.View, key preparationKey, unasked time.Duration) bool {
	if !slices.ContainsFunc(v.Node(a.ID()).Preparations, func(p *model.Preparation) bool {
		return p.Done && key == preparationKey{p.Slot, p.RunDigest}
	}) {
		return false
	}
	for _, next := range v.Allocs(key.slot.Job) {
		if next.Node == a.ID() && next.Slot() == key.slot && next.GroupSpec().RunDigest == key.digest && next.Report != nil && next.Report.Live() {
			// It may be fetching its data for hours, and its main task waits for its prestart tasks.
			return slices.ContainsFunc(next.Report.Tasks, func(t model.TaskState) bool { return t.Run == 0 }) && (next.Report.Began.IsZero() || unasked < keepPrepared)
		}
	}
	return unasked < keepPrepared
}

func (a *Agent) aheadDir() string { return filepath.Join(a.Config().DataDir, "ahead") }
