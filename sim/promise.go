package sim

import (
	"fmt"
	"time"
)

// promise is something that Caravan guarantees, in the words that a failure names it by.
type promise string

const (
	noOvercommit       promise = "no node is overcommitted"
	writesLast         promise = "an acknowledged write lasts"
	ticksOnce          promise = "a tick fires at most once"
	oneWinner          promise = "a check-index has one winner"
	requestsOnce       promise = "a request that is sent again is recognised"
	batchOnce          promise = "a batch slot starts once"
	replacedOnce       promise = "an alloc that is not replicated is replaced at most once"
	needsMajority      promise = "an alloc that is not replicated is replaced only by a majority"
	latestTerm         promise = "a node refuses an earlier term"
	converges          promise = "the cluster converges"
	noDip              promise = "healing causes no dip"
	finishedStaysDone  promise = "finished work never runs again"
	deletedStays       promise = "what was deleted or overwritten does not return"
	nothingMoves       promise = "restarts, stalls and blips move nothing"
	syncBeforeStart    promise = "a rebooted node syncs before it starts tasks"
	nothingStopsANode  promise = "nothing bad stops a node"
	killIsNoFailure    promise = "a kill is not a failure"
	tasksAreAccounted  promise = "tasks are adopted, and none outlives its alloc"
	startsWithData     promise = "no index starts without its data"
	dataIsKept         promise = "no only copy is deleted"
	oneWriter          promise = "storage never has two writers"
	startsInOrder      promise = "work waits for what it names"
	actionBeforeSignal promise = "a pre-stop action runs before the kill signal"
	keepsToLimit       promise = "no more run at once than the limit allows"
	idleWritesNothing  promise = "an idle cluster writes nothing"
	restartsRoll       promise = "restarts for a change go max_parallel at a time"
	preemptsForCause   promise = "only more important work preempts"
)

// mostViolationsTold bounds the summary of a failure. The history has them all.
const mostViolationsTold = 5

// violate notes that a promise is broken. The caller holds the mutex.
func (w *World) violate(broken promise, format string, args ...any) {
	text := fmt.Sprintf("BROKEN: %s: %s", broken, fmt.Sprintf(format, args...))
	w.history.add("", "%s", text)
	if len(w.violations) < mostViolationsTold {
		w.violations = append(w.violations, fmt.Sprintf("at %.4f: %s", time.Since(w.history.began).Seconds(), text))
	}
}

// violateBy is violate for a caller that does not hold the mutex, which printing the error may need.
func (w *World) violateBy(broken promise, when string, err error) {
	text := err.Error()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.violate(broken, "%s, %s", when, text)
}
