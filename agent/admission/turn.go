package admission

import "caravan/model"

// passOnTurn tells a runner that the turn to restart, which it has asked for, has come.
//
// A steward of the first release gives no turns. Under one the alloc restarts at once, as it did in that release, or it
// would keep an old secret for as long as the upgrade took.
func (s *step) passOnTurn(l *localAlloc) {
	restart := l.report.Restart
	if restart.Stage != model.RestartAsked || l.turnGiven >= restart.Turn {
		return
	}
	a, held := wanted(s.records, l.id), s.records.Stewardship(l.report.Job)
	if a == nil || held == nil {
		return
	}
	steward := s.records.Node(held.Steward)
	if a.RestartTurn >= restart.Turn && current(s.records, a) || steward != nil && steward.Schema < model.RestartTurnsSchema {
		l.turnGiven = restart.Turn
		s.emit(giveTurn{l.id, restart.Turn})
	}
}
