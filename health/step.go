package health

import (
	"slices"
	"time"

	"caravan/internal/times"
	"caravan/model"
)

const (
	// keptEvents is how many of a node's events are remembered.
	keptEvents = 10
	// backlogPeriod is the least time between two changes to the size of GC's backlog, which every peer is sent.
	backlogPeriod = time.Second
)

// State is what is remembered from one step to the next. To begin, set Health to that of a calm node.
type State struct {
	// Health is the same pointer for as long as nothing in it changes.
	Health *model.NodeHealth
	// Due is when a delay or a hold runs out, so that a step is needed even if no reading changes.
	// It is zero if there is none.
	Due time.Time

	tracks     [len(conditions)]track
	backlogSet time.Time
}

// track follows one condition.
type track struct {
	since   time.Time // when the level reached the threshold; zero if all is well
	raised  bool
	easing  time.Time // when the level of a raised condition fell below the margin
	subject string    // what the cause names, as of when the level was last at the threshold
}

// Step returns the state that follows from the readings at that time.
func (s State) Step(config Config, readings Readings, now time.Time) State {
	s.Due = time.Time{}
	for i := range conditions {
		c := &conditions[i]
		s.tracks[i] = s.tracks[i].step(c, c.gauge(&config, &readings), now)
		s.Due = times.Earliest(s.Due, s.tracks[i].due(c))
	}
	shown, failing, backlog := s.shown(), s.raised(StoreFailing), s.backlog(&readings, now)
	if h := s.Health; slices.Equal(shown, h.Conditions) && failing == h.StoreFailing && backlog == h.GCBacklog {
		return s
	}
	next := *withEvents(s.Health, s.news(shown, now))
	next.Conditions, next.StoreFailing, next.GCBacklog, next.Pressure = shown, failing, backlog, model.Calm
	if len(shown) > 0 {
		next.Pressure = shown[0].Severity
	}
	s.Health = &next
	return s
}

// backlog returns the size of GC's backlog to advertise.
func (s *State) backlog(readings *Readings, now time.Time) int {
	switch allowed := s.backlogSet.Add(backlogPeriod); {
	case !s.raised(GCBacklog):
		s.backlogSet = time.Time{}
		return 0
	case readings.GCBacklog == s.Health.GCBacklog:
	case now.Before(allowed):
		s.Due = times.Earliest(s.Due, allowed)
	default:
		s.backlogSet = now
		return readings.GCBacklog
	}
	return s.Health.GCBacklog
}

func (t track) step(c *condition, g gauge, now time.Time) track {
	switch {
	case g.level >= 1:
		t.easing, t.subject = time.Time{}, g.subject
		switch {
		case t.raised:
		case !g.since.IsZero():
			t.since = g.since
		case t.since.IsZero():
			t.since = now
		}
		t.raised = t.raised || now.Sub(t.since) >= c.delay
	case !t.raised:
		return track{}
	case g.level >= 1-c.margin:
		t.easing = time.Time{}
	default:
		t.easing = times.Earliest(t.easing, now)
		if now.Sub(t.easing) >= c.hold {
			return track{}
		}
	}
	return t
}

func (t track) due(c *condition) time.Time {
	switch {
	case !t.easing.IsZero():
		return t.easing.Add(c.hold)
	case !t.raised && !t.since.IsZero():
		return t.since.Add(c.delay)
	default:
		return time.Time{}
	}
}

// shown returns the raised conditions, less those that are symptoms of another.
func (s *State) shown() []model.Condition {
	var shown []model.Condition
	for i, t := range &s.tracks {
		if c := &conditions[i]; t.raised && !slices.ContainsFunc(c.symptomOf, s.raised) {
			shown = append(shown, model.Condition{
				Code: c.code, Severity: c.severity, Cause: c.cause + t.subject, Remedy: c.remedy, Since: t.since,
			})
		}
	}
	return shown
}

func (s *State) raised(code model.ConditionCode) bool {
	for i := range conditions {
		if conditions[i].code == code {
			return s.tracks[i].raised
		}
	}
	return false
}

// news returns an event for each difference between the conditions in the node's health and these.
func (s *State) news(shown []model.Condition, now time.Time) []model.NodeEvent {
	var events []model.NodeEvent
	tell := func(what string, c model.Condition) {
		events = append(events, model.NodeEvent{Time: now, Subsystem: "Health", Message: what + ": " + c.Cause})
	}
	for _, c := range s.Health.Conditions {
		if !s.raised(c.Code) {
			tell("Cleared "+string(c.Code), c)
		}
	}
	for _, c := range shown {
		if !slices.Contains(s.Health.Conditions, c) {
			tell("Raised "+string(c.Code), c)
		}
	}
	return events
}

func withEvents(health *model.NodeHealth, events []model.NodeEvent) *model.NodeHealth {
	if len(events) == 0 {
		return health
	}
	next := *health
	all := slices.Concat(health.Events, events)
	next.Events = all[max(0, len(all)-keptEvents):]
	return &next
}
