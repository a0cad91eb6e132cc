package model

import "time"

// RestartStage is how far an alloc has come with a rolling restart.
type RestartStage string

// The stages.
const (
	NotRestarting RestartStage = ""
	// RestartAsked means that the tasks go on as they are until the steward gives the alloc its turn.
	RestartAsked RestartStage = "asked"
	// RestartUnderWay lasts from the alloc's turn until it is healthy again.
	RestartUnderWay RestartStage = "under way"
	// RestartOverdue means that it was not healthy by its deadline. It keeps its turn until it is.
	RestartOverdue RestartStage = "overdue"
)

// RollingRestart is an alloc's part in restarting a replicated group, a few at a time, for a changed template or secret.
// The node asks for a turn here, and the steward gives it in [Placement.RestartTurn].
type RollingRestart struct {
	// Turn numbers the latest turn that the alloc has asked for, so that an earlier grant is not taken for this one.
	Turn  int
	Stage RestartStage
	// Since is when the alloc asked or, once it has its turn, when it last restarted a task.
	Since time.Time
	// Trouble says what was wrong when the restart became overdue.
	Trouble string
}

// HasTurn reports whether the alloc has taken its turn, and has yet to be healthy again.
func (r RollingRestart) HasTurn() bool {
	return r.Stage == RestartUnderWay || r.Stage == RestartOverdue
}

// RestartTurnsSchema is what a steward needs in order to give turns.
const RestartTurnsSchema Schema = 1

// RestartsRoll reports whether the alloc must wait for its turn before a change restarts its tasks.
func (a *Alloc) RestartsRoll() bool {
	update := a.GroupSpec().Update
	return update != nil && update.MaxParallel > 0 && a.Replicated()
}
