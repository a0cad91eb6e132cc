package alloc

import (
	"slices"
	"strings"

	"caravan/internal/redact"
	"caravan/model"
)

// waitSource is a part of a task's setup that can lack something.
type waitSource int

const (
	ofCredentials waitSource = iota
	ofTemplates              // and of secret blocks, which are read before them
	waitSources
)

// Every node holds every wait, so both their number and their length are bounded.
const (
	maxWaits     = 8
	maxWaitBytes = 512
)

// setWaits reports what one part of a task's setup lacks now. For a task that is starting, that is also an event.
func (s *state) setWaits(t *task, source waitSource, waits []model.Wait) {
	if t.stage == dead {
		return
	}
	t.waits[source] = waits
	if len(waits) > 0 && t.stage == starting {
		var texts []string
		for _, wait := range waits {
			texts = append(texts, wait.String())
		}
		s.addEvent(t, source.eventType(), "Missing: %s", strings.Join(texts, ", "))
	}

	all := slices.Concat(t.waits[:]...)
	var reported []model.Wait
	for _, wait := range all[:min(len(all), maxWaits)] {
		wait.For, wait.Remedy, wait.Since = shorten(redact.Text(wait.For), maxWaitBytes), shorten(wait.Remedy, maxWaitBytes), s.now
		// The wait goes on though its reason may change, as when a Vault that was away comes up sealed.
		if at := slices.IndexFunc(t.state.Waits, func(old model.Wait) bool { return old.Kind == wait.Kind }); at >= 0 {
			wait.Since = t.state.Waits[at].Since
		}
		reported = append(reported, wait)
	}
	t.state.Waits = reported
}

func (w waitSource) eventType() model.EventType {
	if w == ofCredentials {
		return EventVault
	}
	return EventTemplate
}

func (t *task) clearWaits() { t.waits, t.state.Waits = [waitSources][]model.Wait{}, nil }

// reportWaits is setWaits for a worker. The worker of a setup that has been replaced is not heard.
func (l *launch) reportWaits(source waitSource, waits []model.Wait) {
	setup := l.setup
	l.runner.workers.post(func() {
		if setup.ctx == nil || setup.isKept() {
			l.runner.setWaits(l.task, source, waits)
		}
	})
}
