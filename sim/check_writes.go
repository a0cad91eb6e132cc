package sim

import (
	"slices"
	"time"

	"caravan/agent"
	"caravan/model"
	"caravan/store"
)

// These checks judge what becomes of the writes that people make. Their callers hold the world's mutex.

// subject is a job or a variable.
type subject struct {
	kind store.Kind
	name string
}

// valueIn returns what the subject is in a view: a job's revision, a variable's value, or "" if it is not there.
func (s subject) valueIn(v *store.View) string {
	value, _ := s.lookUp(v)
	return value
}

func (s subject) lookUp(v *store.View) (value string, born model.Index) {
	if s.kind == store.KindJob {
		if job := v.Job(keyOf(s.name)); job != nil {
			return string(job.Revision), job.Registered
		}
	} else if variable := v.Variable(model.VariableKey{Namespace: model.DefaultNamespace, Path: s.name}); variable != nil {
		return variable.Items["value"], variable.CreateIndex
	}
	return "", 0
}

// write gives a subject a value that it has never had, or deletes it.
type write struct {
	dot store.Dot
	at  time.Time
	// over is the value that the writer had before.
	value, over string
	born        model.Index
}

// receipt says that a write has been acknowledged, and with it all before it by the same writer.
type receipt struct {
	dot     store.Dot
	at      time.Time
	holders []*Node
}

// recall notes what an agent has found on its disk.
func (l *instance) recall(v *store.View) {
	l.knewPeers = len(v.Nodes()) > 1
	for _, job := range v.Jobs() {
		l.sees[subject{store.KindJob, job.Key.ID}] = string(job.Revision)
	}
	for _, variable := range v.Variables() {
		l.sees[subject{store.KindVariable, variable.Key.Path}] = variable.Items["value"]
	}
}

func (l *instance) noteValue(v *store.View, s subject, change store.Change) {
	w := l.node.world
	value, born := s.lookUp(v)
	if change.Own && change.Kind == s.kind && value != l.sees[s] {
		w.writes[s] = append(w.writes[s], &write{l.dot(change), time.Now(), value, l.sees[s], born})
		if value == "" {
			l.node.say("deletes %s", s.name)
			w.leastCount[keyOf(s.name)] = 0
		}
	}
	l.sees[s] = value
}

// checkVariableReceipt is checkReceipt for an answer that names its writer's latest write as of the change.
func (w *World) checkVariableReceipt(what string, asked time.Time, s subject, value string, upTo store.Dot) {
	for _, candidate := range slices.Backward(w.writes[s]) {
		if candidate.value == value && (value != "" || candidate.dot.Writer == upTo.Writer && candidate.dot.Index <= upTo.Index && candidate.at.After(asked)) {
			w.checkReceipt(what, asked, nil, w.dotsOf(s, candidate)...)
			return
		}
	}
	if value != "" {
		w.violate(writesLast, "the request to %s is acknowledged, and nothing was written", what)
	}
}

// checkIndex is one state of a variable, which one check-and-set may replace.
type checkIndex struct {
	path  string
	index model.Index
}

// checkWinner judges the answer to a check-and-set.
func (w *World) checkWinner(checked checkIndex, value string, asked time.Time, result agent.VariableResult) {
	if result.Conflict {
		if result.Variable != nil && result.Variable.Items["value"] == value && !w.amnesia {
			w.violate(requestsOnce, "setting %s to %s conflicts with its own write", checked.path, value)
		}
		return
	}
	// Zero stands for no variable, which it can be again.
	if earlier := w.winners[checked]; earlier != "" && checked.index != 0 && w.calmFrom(asked) && !w.excused() {
		w.violate(oneWinner, "%s and %s have both won index %d of %s", earlier, value, checked.index, checked.path)
	}
	w.winners[checked] = value
}

// dotsOf lists a write and its repeats.
func (w *World) dotsOf(s subject, like *write) (dots []store.Dot) {
	for _, other := range w.writes[s] {
		if other == like || like.value != "" && other.value == like.value {
			dots = append(dots, other.dot)
		}
	}
	return dots
}

// checkReceipt judges an acknowledgement by the disks. A request that was repeated may have made several writes. If it
// only stops work, stopper is the node that took it.
func (w *World) checkReceipt(what string, asked time.Time, stopper *Node, dots ...store.Dot) {
	for _, dot := range slices.Backward(dots) {
		holders := filter(w.nodes, func(n *Node) bool { return n.disk.covers(dot) })
		author := w.authorOf(dot)
		writer := author.node
		if stopper != nil && author.over() {
			writer = stopper // The next steward has answered, on this node's side.
		}
		if len(holders) >= w.copiesDue(writer, asked, stopper != nil) {
			w.receipts = append(w.receipts, receipt{dot, time.Now(), holders})
			return
		}
	}
	if !slices.ContainsFunc(w.nodes, func(n *Node) bool { return n.disk.lost.After(asked) }) {
		w.violate(writesLast, "the request to %s is acknowledged, and too few disks hold it", what)
	}
}

// authorOf returns the agent that made a write. Several in a row may have written under one name.
func (w *World) authorOf(write store.Dot) *instance {
	lives := w.writers[write.Writer]
	for _, l := range slices.Backward(lives[1:]) {
		if l.inherited < write.Index {
			return l
		}
	}
	return lives[0]
}

// copiesDue returns how many disks must hold a write by the time it is acknowledged.
func (w *World) copiesDue(writer *Node, asked time.Time, stops bool) int {
	able := filter(w.nodes, func(n *Node) bool {
		return n.disk.fault == nil && n.disk.soundSince.Before(asked) &&
			(n == writer || n.instance != nil && w.inReachFrom(writer, n, asked))
	})
	if len(able) == 0 && !stops {
		return 1
	}
	return min(len(able), 2)
}

// lasts reports whether a write was acknowledged, and some disk that held it then is still there and has lost nothing.
func (w *World) lasts(written *write) bool {
	return slices.ContainsFunc(w.receipts, func(r receipt) bool {
		return r.dot.Writer == written.dot.Writer && r.dot.Index >= written.dot.Index &&
			slices.ContainsFunc(r.holders, func(n *Node) bool { return !n.retired && n.disk.lost.Before(r.at) })
	})
}

// checkOutcome judges the value that all nodes have settled on.
func (w *World) checkOutcome(s subject, final string) {
	writes := w.writes[s]
	for _, lasting := range filter(writes, w.lasts) {
		if final != "" && supersedes(writes, lasting, final) {
			w.violate(deletedStays, "%s is %.8q, which an acknowledged write had replaced by %.8q", s.name, final, lasting.value)
		}
		mayHaveDeleted := func(other *write) bool { return other.value == "" && other.dot.Index > lasting.born }
		if final == "" && lasting.value != "" && !slices.ContainsFunc(writes, mayHaveDeleted) {
			w.violate(writesLast, "%s is gone, though it was set to %.8q and not deleted", s.name, lasting.value)
		}
	}
}

// supersedes reports whether a write was made over a value, directly or not.
func supersedes(writes []*write, later *write, value string) bool {
	// A request that was carried out twice has written its value twice, and only one of them was seen.
	origins := func(value string) []*write { return filter(writes, func(w *write) bool { return w.value == value }) }
	for later.over != "" {
		seen := origins(later.over)
		if len(seen) != 1 || later.over == value {
			return len(seen) == 1
		}
		later = seen[0]
	}
	return false
}
