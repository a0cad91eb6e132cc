package steward

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"caravan/cluster"
	"caravan/gc"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

const (
	// collectAfter lets endings gather, so that they are collected in batches.
	collectAfter = time.Second
	sweepEvery   = 5 * time.Minute
)

// collect deletes those records of a job that have expired.
func (s *Steward) collect(sc *scene, ledger *model.Ledger, retention gc.Retention) {
	key := sc.Job.Key
	var droppable map[model.AllocID]bool
	expired := retention.Job(gc.JobRecords{
		Current: sc.Job, DeadSince: s.noteDeath(sc, ledger), Versions: sc.Versions,
		Deployments: sc.Deployments, Evaluations: sc.evaluations, Allocs: sc.Allocs,
		Spent: func(a *model.Alloc) bool {
			if droppable == nil {
				droppable = map[model.AllocID]bool{}
				for _, id := range scheduler.Droppable(sc.Input) {
					droppable[id] = true
				}
			}
			return droppable[a.ID]
		},
	}, sc.Now)
	var dead []gc.Finished[string]
	for id, since := range s.dead[key] {
		dead = append(dead, gc.Finished[string]{ID: id, Since: since})
	}
	children, next := retention.Children(dead, sc.Now)
	for _, at := range []time.Time{expired.Next, next} {
		if !at.IsZero() {
			s.wakeIn(key, max(at.Sub(sc.Now), collectAfter))
		}
	}
	if !expired.Job && len(children)+len(expired.Versions)+len(expired.Deployments)+len(expired.Evaluations)+len(expired.Allocs) == 0 {
		return
	}
	s.write(func(tx *store.Tx) {
		if !s.holds(key, tx.View) || tx.Job(key) != sc.Job {
			return
		}
		for _, id := range children {
			s.erase(tx, model.JobKey{Namespace: key.Namespace, ID: id})
		}
		if expired.Job {
			s.erase(tx, key)
		}
		deleteExpired(tx, key, expired)
	})
}

// noteDeath returns since when a job has been dead, or the zero time, and keeps its parent's list in step.
func (s *Steward) noteDeath(sc *scene, ledger *model.Ledger) time.Time {
	key, m := sc.Job.Key, s.memo(sc.Job.Key)
	parent := sc.Job.ParentKey()
	if scheduler.Status(sc.Job, sc.Allocs, ledger, sc.node, sc.Now) != scheduler.JobDead ||
		store.Get(s.Store, func(v *store.View) int { return v.ChildCount(key) }) > len(s.dead[key]) {
		m.deadSince = time.Time{}
		delete(s.dead[parent], key.ID)
		return m.deadSince
	}
	delete(s.perNode, key)
	// Indexes are times that survive a restart, and that no slow clock can make early.
	latest := sc.Job.CreateIndex
	for _, a := range sc.Allocs {
		latest = max(latest, a.Modified())
	}
	if m.deadSince.IsZero() {
		m.deadSince = sc.Now
	}
	if since := time.UnixMicro(int64(latest)); since.Before(m.deadSince) {
		m.deadSince = since
	}
	if _, listed := s.dead[parent][key.ID]; parent.ID != "" && !listed {
		if s.dead[parent] == nil {
			s.dead[parent] = map[string]time.Time{}
		}
		s.dead[parent][key.ID] = m.deadSince
		s.wakeIn(parent, collectAfter)
	}
	return m.deadSince
}

// erase deletes a dead job with every record of it.
func (s *Steward) erase(tx *store.Tx, key model.JobKey) {
	for _, evaluation := range tx.Evaluations(key) {
		tx.Delete(evaluation)
	}
	s.purge(tx, key)
}

// purge deletes a job, and forgets it.
func (s *Steward) purge(tx *store.Tx, key model.JobKey) {
	if job := tx.Job(key); job != nil {
		delete(s.dead[job.ParentKey()], key.ID)
	}
	for _, a := range tx.Allocs(key) {
		if a.Ended() {
			tx.Delete(a.Report)
		}
	}
	tx.DeleteJob(key)
	s.drop(key)
	if tx.Stewardship(key) == nil {
		delete(s.tenures, key.Family())
	}
}

func deleteExpired(tx *store.Tx, key model.JobKey, expired gc.Expired) {
	for _, id := range expired.Allocs {
		tx.Delete(&model.Placement{ID: id})
		tx.Delete(&model.Report{Alloc: id})
	}
	for _, id := range expired.Versions {
		tx.Delete(&model.Job{Key: key, Revision: id})
	}
	for _, id := range expired.Deployments {
		tx.Delete(&model.Deployment{ID: id})
	}
	for _, id := range expired.Evaluations {
		tx.Delete(&model.Evaluation{ID: id})
	}
}

// sweep deletes the records that no job accounts for: the receipts of purges, what the far side of a partition
// wrote about a job that was purged meanwhile, and the reports of nodes that will not be back to delete them.
// A record may merely have come ahead of its job, so it must be found twice.
func (s *Steward) sweep() {
	found := map[model.JobKey]bool{}
	var forgotten []model.NodeID
	s.Cluster.Observe(func(standing *cluster.Standing, v *store.View) {
		keys := v.Remains()
		for _, job := range v.Jobs() {
			if len(v.Strays(job.Key)) > 0 {
				keys = append(keys, job.Key)
			}
		}
		for _, key := range keys {
			found[key] = stewardOf(key, standing, v) == s.Node
		}
		for _, node := range v.Nodes() {
			if node.Control.Forgotten && Choose(string(node.ID), "", standing, v) == s.Node {
				forgotten = append(forgotten, node.ID)
			}
		}
	})
	s.write(func(tx *store.Tx) {
		for key, mine := range found {
			switch {
			case !mine || !s.remains[key]:
			case tx.Job(key) == nil:
				s.erase(tx, key)
			default:
				for _, stray := range tx.Strays(key) {
					tx.Delete(stray)
				}
			}
		}
		for _, node := range forgotten {
			for _, report := range tx.Reports(node) {
				if tx.Alloc(report.Alloc) == nil {
					tx.Delete(report)
				}
			}
		}
	})
	s.remains = found
}

// Collect has every reachable steward delete all the records that may go, whatever their age.
func (s *Steward) Collect(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error {
		_, err := s.serveCollect(ctx, struct{}{})
		return err
	})
	for _, peer := range s.Cluster.Standing().Peers {
		if peer.Liveness == model.Reachable {
			group.Go(func() error {
				write, err := collectMethod.Call(ctx, s.Cluster, peer.ID, struct{}{})
				if errors.Is(err, cluster.ErrUnreachable) {
					return nil
				}
				return errors.Join(err, s.Store.Reach(ctx, write))
			})
		}
	}
	return group.Wait()
}

func (s *Steward) serveCollect(ctx context.Context, _ struct{}) (store.Dot, error) {
	jobs := store.Get(s.Store, (*store.View).Jobs)
	// Children first: a parent is dead only once they are.
	slices.SortFunc(jobs, func(a, b *model.Job) int { return b.Key.Compare(a.Key) })
	for _, job := range jobs {
		if err := s.turn(ctx, func() {
			s.guard(job.Key, func() { s.reconcile(job.Key, s.Retention.Forced()) }) //nolint:errcheck // As in any pass.
		}); err != nil {
			return store.Dot{}, err
		}
	}
	return s.Store.Written(), nil
}
