package steward

import (
	"slices"

	"caravan/model"
	"caravan/store"
)

// output is what the machine wants done about one event.
type output struct {
	// The writes are stored all together, and only if each premise still holds. If one does not, nothing else in the
	// output counts either.
	premises []premise
	writes   []write
	// fence asks that every peer store the writes, and then be read.
	fence bool
	// then, if not nil, is the next event.
	then event

	// A request has one of these three, or none if this node is not ready to act as its steward.
	receipt  *model.Receipt
	conflict *VariableResult
	err      error

	// reverted is the version that a failed deployment has gone back to, for the log.
	reverted *model.Job
	// forgotten has the jobs that are no longer this node's concern.
	forgotten []model.JobKey
}

// premise is what a decision took for true. The scheduler runs without the store's lock, so:
//
//  1. A reads a job under term 1, and plans to fill a slot.
//  2. B takes term 2, fences A, finds the slot empty, and fills it.
//  3. Without the check, A would now store its plan, behind the fence, and the slot would have two allocs.
type premise struct {
	key         model.JobKey
	stewardship *model.Stewardship
	job         *model.Job
}

func premiseOf(key model.JobKey, v *store.View) premise {
	return premise{key, v.Stewardship(key), v.Job(key)}
}

// write is one change to the records.
type write struct {
	op    op
	value store.Value
	term  model.Term // for putUnder
}

// op says what is done with a write's value. Where the store has a method of that name, see there.
type op string

const (
	put      op = "put"
	putAsked op = "put as asked"
	putUnder op = "put under term"
	remove   op = "delete"
	// withdraw deletes a placement, unless its node has accepted it meanwhile. That is for the next pass to judge.
	withdraw op = "withdraw"

	// These take a *model.Job.
	putVersion      op = "make current"
	putAskedVersion op = "make current as asked"
	renew           op = "renew"
	// purge deletes a job, and orders its sticky disks deleted. It leaves its evaluations, which are being read.
	purge op = "purge"
	// erase deletes every record of a job, and none of its data.
	erase op = "erase"

	// These are completed from the writes before them, whose indexes only the store can give.
	putEvaluation op = "evaluate"
	putReceipt    op = "acknowledge"
)

func (out *output) write(op op, value store.Value) {
	out.writes = append(out.writes, write{op: op, value: value})
}

func (out *output) writeUnder(term model.Term, value store.Value) {
	out.writes = append(out.writes, write{putUnder, value, term})
}

// store makes the output's writes, which stamps their values. It reports false if a premise no longer holds.
func (out *output) store(tx *store.Tx) bool {
	if slices.ContainsFunc(out.premises, func(p premise) bool { return p != premiseOf(p.key, tx.View) }) {
		return false
	}
	for _, w := range out.writes {
		w.store(tx)
	}
	return true
}

func (w write) store(tx *store.Tx) {
	job, _ := w.value.(*model.Job)
	switch w.op {
	case put:
		tx.Put(w.value)
	case putAsked:
		tx.PutAsked(w.value)
	case putUnder:
		if ledger, ok := w.value.(*model.Ledger); ok {
			tx.PutLedger(w.term, ledger)
		} else {
			tx.PutUnder(w.term, w.value)
		}
	case remove:
		tx.Delete(w.value)
	case withdraw:
		if a := tx.Alloc(w.value.(*model.Placement).ID); a != nil && (a.Report == nil || a.Refused()) {
			tx.Delete(a.Placement)
		}
	case putVersion, putAskedVersion:
		tx.PutJob(job, w.op == putAskedVersion)
	case renew:
		tx.Renew(job.Key)
	case purge:
		tx.DeleteStickyDisks(job.Key)
		deleteJob(tx, job.Key)
	case erase:
		for _, evaluation := range tx.Evaluations(job.Key) {
			tx.Delete(evaluation)
		}
		deleteJob(tx, job.Key)
	case putEvaluation:
		evaluation := w.value.(*model.Evaluation)
		current := tx.Job(evaluation.Job)
		evaluation.JobType, evaluation.Priority, evaluation.JobIndex = current.Type, current.Priority, current.CreateIndex
		tx.Put(evaluation)
	case putReceipt:
		receipt := w.value.(*model.Receipt)
		fillIndexes(receipt, tx.View)
		tx.Put(receipt)
	}
}

// deleteJob deletes a job with the reports of its ended allocs. Each node deletes the others once their tasks end.
func deleteJob(tx *store.Tx, key model.JobKey) {
	for _, a := range tx.Allocs(key) {
		if a.Ended() {
			tx.Delete(a.Report)
		}
	}
	tx.DeleteJob(key)
}
