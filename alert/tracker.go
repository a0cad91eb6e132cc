package alert

import (
	"cmp"
	"slices"
	"time"

	"caravan/internal/times"
	"caravan/model"
	"caravan/problem"
)

// clearHold is how long a problem must have been gone before it is said to have cleared, so that one which flaps is told once.
const clearHold = 10 * time.Second

// News is what a receiver has yet to be told.
type News struct {
	Started []model.Problem // the worst first
	Cleared []model.Problem // as they were when they started
	// Standing has those that it was told of earlier, and that go on.
	Standing []model.Problem
}

func (n News) empty() bool { return len(n.Started)+len(n.Cleared) == 0 }

// tracker remembers when each problem came and went. It does no I/O and reads no clock.
type tracker struct {
	now  time.Time
	open []model.Problem
	// began has, for each open problem, the time from which its wait counts.
	began map[model.ProblemID]time.Time
	// gone has, for each problem that a receiver was told of and that is no longer open, since when.
	gone map[model.ProblemID]time.Time
	// next is when there may be news although no problem has changed, or zero.
	next time.Time
}

// observe takes in the problems that are open now, and those that any receiver has been told of. Hidden reports whether
// a problem may be missing only because the node that had it is silent: a crash loop has not ended when its node dies.
func (t *tracker) observe(open, told []model.Problem, hidden func(model.Problem) bool, now time.Time) {
	began, gone := map[model.ProblemID]time.Time{}, map[model.ProblemID]time.Time{}
	for _, p := range open {
		// Since may move on while a problem lasts, and comes from a clock that may be ahead. Neither may put an alert off.
		began[p.ID] = times.Earliest(times.Earliest(t.began[p.ID], now), p.Since)
	}
	for _, p := range told {
		if _, isOpen := began[p.ID]; !isOpen && !hidden(p) {
			gone[p.ID] = cmp.Or(t.gone[p.ID], now)
		}
	}
	*t = tracker{now: now, open: open, began: began, gone: gone}
}

// news returns what is due to a receiver that has been told of these problems.
func (t *tracker) news(receiver *model.Receiver, told map[model.ProblemID]model.Problem) (news News) {
	for _, p := range t.open {
		_, known := told[p.ID]
		ownFailure := p.Code == problem.ReceiverFailing && p.Subject == problem.ReceiverSubject(receiver)
		if !known && !ownFailure && t.reached(t.began[p.ID].Add(problem.Wait(p))) {
			news.Started = append(news.Started, p)
		}
	}
	for _, p := range told {
		if since, isGone := t.gone[p.ID]; isGone && t.reached(since.Add(clearHold)) {
			news.Cleared = append(news.Cleared, p)
		} else {
			news.Standing = append(news.Standing, p)
		}
	}
	bySubject := func(a, b model.Problem) int {
		return cmp.Or(cmp.Compare(a.Subject.Name, b.Subject.Name), cmp.Compare(a.ID, b.ID))
	}
	slices.SortFunc(news.Cleared, bySubject)
	slices.SortFunc(news.Standing, bySubject)
	return news
}

// reached reports whether a time has come, and otherwise notes it as one at which to look again.
func (t *tracker) reached(at time.Time) bool {
	if t.now.Before(at) {
		t.next = times.Earliest(t.next, at)
		return false
	}
	return true
}
