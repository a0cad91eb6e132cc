package steward

import (
	"cmp"
	"slices"
	"time"

	"caravan/model"
	"caravan/store"
)

// Every request that is carried out leaves a receipt, in the same write as its changes. Without one:
//
//  1. A sends a dispatch to B, the steward, which launches a child.
//  2. The connection is reset, or B restarts, before A has the answer.
//  3. A sends the request again, to B or the next steward, which launches a second child.
//
// A check-and-set would likewise conflict with its own write, and a purge would find no job.

// acknowledge ends a request's writes with its receipt.
func (t *transition) acknowledge(request model.EvalID, receipt model.Receipt) {
	receipt.Request = request
	t.receipt = &receipt
	t.write(putReceipt, t.receipt)
}

// fillIndexes completes a new receipt, once the request's other writes have been stored.
func fillIndexes(receipt *model.Receipt, v *store.View) {
	if evaluation := v.Evaluation(receipt.Eval); evaluation != nil {
		receipt.EvalIndex, receipt.JobIndex = evaluation.CreateIndex, evaluation.JobIndex
	}
	if noted := receipt.Variable; noted != nil {
		variable := v.Variable(noted.Key)
		noted.CreateIndex, noted.ModifyIndex = variable.CreateIndex, variable.ModifyIndex
		noted.Created, noted.Modified = variable.Created, variable.Modified
	}
}

// answerRepeat answers a request that has been carried out before, if it has. It writes the record that says so again:
//
//  1. B carries out a request, pushes it to C, and dies. Only C's disk has it.
//  2. C takes over, and finds the receipt. Were it to answer at once, one disk would hold an acknowledged write.
//  3. So C makes a write of its own, and waits for a second disk. A peer can take that in only after the first.
func (t *transition) answerRepeat(request model.EvalID) {
	if receipt := t.view.Receipt(request); receipt != nil {
		t.receipt = new(*receipt)
		t.write(put, t.receipt)
	} else if evaluation := t.view.Evaluation(request); evaluation != nil {
		// A steward of schema 0 leaves only this.
		t.write(put, new(*evaluation))
		t.acknowledge(request, model.Receipt{Eval: request, Job: evaluation.Job})
	}
}

// receiptAges tells old receipts from new without trusting any clock but this node's uptime.
type receiptAges struct {
	looked time.Duration
	found  map[model.EvalID]bool // at that uptime
}

// expireReceipts deletes the receipts whose requests can no longer be sent again. One node does that for all, when
// there is a new receipt or a sweep, so that a cluster which has gone idle is not woken for it.
func (t *transition) expireReceipts() {
	if t.uptime-t.receipts.looked <= requestTimeout {
		return
	}
	old := t.receipts.found
	t.receipts = receiptAges{t.uptime, map[model.EvalID]bool{}}
	if choose("receipts", "", model.ReceiptsSchema, t.standing, t.view) != t.node {
		return
	}
	receipts := t.view.Receipts()
	slices.SortFunc(receipts, func(a, b *model.Receipt) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	for _, receipt := range receipts {
		if old[receipt.Request] {
			t.write(remove, receipt)
		} else {
			t.receipts.found[receipt.Request] = true
		}
	}
}
