package alloc

import (
	"context"
	"io"
	"reflect"
	"slices"
	"time"

	"caravan/drivers"
	"caravan/health/check"
	"caravan/model"
)

// monitor is one check of a service that is in the catalog.
type monitor struct {
	aim     aim
	settled model.CheckResult // as of the last change of status, which is what other nodes are told
	latest  model.CheckResult
	strikes strikes
	stop    context.CancelFunc
}

// monitor starts a check. If an update has left it as it was, the monitor that it had goes on.
func (r *Runner) monitor(serviceID string, aim aim) *monitor {
	renewed := false
	for _, old := range r.services {
		if old.of == r.alloc || old.instance.ID != serviceID {
			continue
		}
		renewed = true
		if at := slices.IndexFunc(old.monitors, func(m *monitor) bool { return reflect.DeepEqual(m.aim, aim) }); at >= 0 {
			m := old.monitors[at]
			old.monitors = slices.Delete(old.monitors, at, at+1)
			return m
		}
	}

	spec := aim.check
	m := &monitor{aim: aim}
	m.settled = model.CheckResult{Name: spec.Name, Status: check.Initial(spec), OnUpdate: spec.OnUpdate, Since: r.now}
	var known model.CheckStatus
	// What an earlier runner found still stands, so that restarting the agent takes no service out of use.
	if found, ok := findResult(r.report.Services, serviceID, spec.Name); ok && !renewed {
		m.settled, known = found, found.Status
	}
	m.latest = m.settled

	target := check.Target{Address: aim.address, Consul: aim.consul, Exec: r.scriptRunner(spec.Task)}
	probe := func(ctx context.Context) check.Outcome { return r.node.config.Probe(ctx, spec, target) }
	m.stop = r.crew.spawnUntil(func(ctx context.Context) {
		check.Monitor(ctx, spec, known, probe, func(reading check.Reading) {
			r.crew.post(func() {
				if ctx.Err() == nil {
					r.probed(m, reading)
				}
			})
		})
	})
	return m
}

func findResult(services []model.ServiceInstance, serviceID, name string) (model.CheckResult, bool) {
	for _, service := range services {
		for _, result := range service.Checks {
			if service.ID == serviceID && result.Name == name {
				return result, true
			}
		}
	}
	return model.CheckResult{}, false
}

func (r *Runner) scriptRunner(name string) func(context.Context, []string, io.Writer) (model.Exit, error) {
	return func(ctx context.Context, argv []string, output io.Writer) (model.Exit, error) {
		return r.Exec(ctx, name, drivers.Command{Argv: argv, Stdout: output, Stderr: output})
	}
}

func (r *Runner) probed(m *monitor, reading check.Reading) {
	m.latest.Output, m.latest.StatusCode = reading.Probe.Output, reading.Probe.StatusCode
	if reading.Status != m.settled.Status {
		m.latest.Status, m.latest.Since = reading.Status, r.now
		m.settled = m.latest
	}
	if m.aim.check.Restart != nil && !reading.Early {
		r.restartIfUnhealthy(m, reading.Status)
	}
}

// restartIfUnhealthy applies check_restart. The grace counts from the latest start of the tasks that it would hit.
func (r *Runner) restartIfUnhealthy(m *monitor, status model.CheckStatus) {
	spec := m.aim.check
	var targets []*task
	var started time.Time
	for _, t := range r.tasks {
		if t.id.Name == spec.Task || spec.Task == "" && !t.isOneShot() && t.stage != dead {
			targets, started = append(targets, t), later(started, t.state.Started)
			if !t.isUp() {
				m.strikes = 0
				return
			}
		}
	}
	var restart bool
	m.strikes, restart = m.strikes.after(*spec.Restart, status, r.now.Sub(started))
	if !restart {
		return
	}
	m.strikes = 0
	for _, t := range targets {
		r.tell(t, EventRestartSignaled, "Check %q is unhealthy: %s", spec.Name, m.latest.Output)
		r.condemn(t, killedAsUnhealthy)
	}
}
