package agent

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"caravan/cluster"
	"caravan/internal/bell"
	"caravan/internal/times"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// cutOffFile exists while the node runs work with shared data and lacks a majority. It holds since when.
//
// The others replace that work a fixed time after they last heard from this node. An agent that restarted meanwhile,
// and began to count afresh, would let its copy run on beside theirs.
const cutOffFile = "cut-off"

// stopWhenCutOff stops the allocs that are not to run on without a majority.
func (a *Agent) stopWhenCutOff(ctx context.Context) error {
	changed := bell.New()
	defer a.store.Watch(func(_ *store.View, change store.Change) {
		if change.Kind != store.KindReport || change.Node == a.ID() {
			changed.Ring()
		}
	}, store.KindLiveness.Topic(), store.KindMember.Topic(), store.KindControl.Topic(), store.KindReport.Topic())()
	select {
	case <-a.admission.Adopted():
	case <-ctx.Done():
		return nil
	}

	var cutOff scheduler.CutOff
	note := cutOffNote{path: filepath.Join(a.Config().DataDir, cutOffFile), bootID: a.parts.BootID}
	cutOff.OverHalf = note.read(a.Now())
	for {
		standing := a.cluster.Standing()
		cutOff.Roster = len(standing.Roster)
		cutOff.Majority = since(cutOff.Majority, !standing.Majority(cluster.Fenced(0)))
		cutOff.OverHalf = since(cutOff.OverHalf, !standing.MajorityWithout("", cluster.Fenced(0)))
		var due <-chan time.Time
		next := a.stopOverdue(cutOff)
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		if err := note.keep(!next.IsZero() && !cutOff.OverHalf.IsZero(), a.Now().Add(-time.Since(cutOff.OverHalf))); err != nil {
			a.log.Warn("cannot note since when this node has been cut off", "error", err)
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return nil
		}
	}
}

// since returns since when something has been so, or the zero time if it is not.
func since(began time.Time, isSo bool) time.Time {
	switch {
	case !isSo:
		return time.Time{}
	case began.IsZero():
		return time.Now()
	default:
		return began
	}
}

// stopOverdue stops the allocs that may not run so long without a majority, and returns when the next is due.
func (a *Agent) stopOverdue(cutOff scheduler.CutOff) (next time.Time) {
	if cutOff.Majority.IsZero() && cutOff.OverHalf.IsZero() {
		return next
	}
	for _, local := range store.Get(a.store, func(v *store.View) []*model.Alloc { return v.AllocsOn(a.ID()) }) {
		if local.Report == nil || !local.Report.Live() || local.Report.Cause != "" || local.Report.BootID != a.parts.BootID {
			continue
		}
		switch at := cutOff.StopAt(local); {
		case at.IsZero():
		case !at.After(time.Now()):
			a.admission.Stop(local.ID, model.Stop{Cause: model.CauseNodeLost})
		default:
			next = times.Earliest(next, at)
		}
	}
	return next
}

// cutOffNote keeps cutOffFile.
type cutOffNote struct {
	path, bootID string
	exists       bool
}

// read returns since when an earlier run of the agent was cut off, if it was, and the machine has not booted since.
func (n *cutOffNote) read(now time.Time) time.Time {
	text, err := os.ReadFile(n.path)
	n.exists = err == nil
	bootID, written, _ := strings.Cut(string(text), " ")
	at, err := time.Parse(time.RFC3339Nano, written)
	if err != nil || bootID != n.bootID {
		return time.Time{}
	}
	return time.Now().Add(-max(now.Sub(at), 0))
}

// keep writes or removes the file. It needs no sync, since no task outlives a power cut.
func (n *cutOffNote) keep(wanted bool, at time.Time) error {
	if wanted == n.exists {
		return nil
	}
	n.exists = wanted
	if !wanted {
		return os.Remove(n.path)
	}
	return os.WriteFile(n.path, []byte(n.bootID+" "+at.Format(time.RFC3339Nano)), 0o600)
}
