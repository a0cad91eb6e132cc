package sim

import (
	"slices"
	"time"
)

// ReadsSecret is the lines of a task that restarts when the variable at SecretPath changes.
const (
	SecretPath  = "nomad/jobs"
	ReadsSecret = `template {
  destination = "local/secret"
  splay       = "0s"
  data        = "{{ if nomadVarExists \"nomad/jobs\" }}{{ range (nomadVar \"nomad/jobs\").Values }}{{ . }}{{ end }}{{ end }}"
}`
)

// restartsInPlace reports whether the alloc's task may start again without a reboot.
func (o *offer) restartsInPlace() bool { return len(o.job.Group(group).Tasks[0].Templates) > 0 }

// checkTurn judges a process that is stopped for a changed template. While all nodes are in reach, the replica that was
// restarted before it must be back, and have been so for its min_healthy_time.
func (w *World) checkTurn(p *Process) {
	update := p.offer.job.Group(group).Update
	if !p.offer.replicated() || update.MaxParallel != 1 {
		return
	}
	p.restartedInTurn = true
	for _, other := range w.processes[p.Job] {
		if !other.restartedInTurn || other.Alloc == p.Alloc || other.offer.cause != "" || other.offer.deleted || !other.offer.ordered.IsZero() {
			continue
		}
		isBack := func(run *Process) bool {
			return run != other && !run.Started.Before(other.signalled) && time.Since(run.Started) >= update.Health.MinTime
		}
		if w.calmFrom(other.offer.made) && w.calmFrom(p.offer.made) && !slices.ContainsFunc(other.offer.runs, isBack) {
			w.violate(restartsRoll, "%v is restarted before %v is back", p, other)
		}
	}
}
