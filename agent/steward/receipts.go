package steward

import (
	"time"

	"caravan/model"
)

// receipts remembers the requests that this steward has carried out, for at least as long as they may be sent again.
// Their evaluations tell the same to any steward, but in a busy queue those are collected within a second or two.
type receipts struct {
	recent, older map[model.EvalID]Receipt
	since         time.Time // of the recent
}

func (r *receipts) add(id model.EvalID, receipt Receipt) {
	r.age()
	if r.recent == nil {
		r.recent = map[model.EvalID]Receipt{}
	}
	r.recent[id] = receipt
}

func (r *receipts) find(id model.EvalID) (Receipt, bool) {
	if receipt, found := r.recent[id]; found {
		return receipt, true
	}
	receipt, found := r.older[id]
	return receipt, found
}

// age forgets the older half, if the recent half spans the life of a request.
func (r *receipts) age() {
	if time.Since(r.since) > requestTimeout {
		r.recent, r.older, r.since = nil, r.recent, time.Now()
	}
}
