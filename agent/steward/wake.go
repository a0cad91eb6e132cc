package steward

import (
	"time"

	"caravan/cluster"
	"caravan/model"
)

// longestSleep bounds a wait, since those are worked out from the wall clock, which may be set meanwhile.
const longestSleep = 10 * time.Minute

// wakeIn has a job looked at again after a while, unless that is due to happen sooner.
func (s *Steward) wakeIn(key model.JobKey, wait time.Duration) {
	wait = min(wait, longestSleep)
	m, now := s.memo(key), time.Now()
	due := now.Add(wait)
	// A timer whose time has come is left alone: it may have yet to fire.
	if m.due.After(now) {
		if !due.Before(m.due) {
			return
		}
		m.timer.Stop()
	}
	m.due, m.timer = due, time.AfterFunc(wait, func() { s.inbox.flag(func(n *news) { n.jobs[key] = true }) })
}

// clockWasSet reports whether the wall clock has jumped since the last call, which makes every wait wrong.
func (s *Steward) clockWasSet() bool {
	last, now := s.clock, s.Now()
	s.clock = cluster.NewReading(now)
	return last.JumpedTo(now)
}
