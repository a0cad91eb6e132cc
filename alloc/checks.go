package alloc

import (
	"context"
	"io"
	"reflect"
	"slices"
	"time"

	"caravan/drivers"
	"caravan/health/check"
	"caravan/internal/times"
	"caravan/model"
)

// checkMonitor is one check of a service that is in the catalog.
type checkMonitor struct {
	resolvedCheck

	settled  model.CheckResult // as of the last change of status, which is what other nodes are told
	latest   model.CheckResult
	probedAt time.Time
	failures failuresInARow
	stop     context.CancelFunc
}

// monitor starts a check. If an update has left it as it was, the monitor that it had goes on.
func (r *serviceRegistry) monitor(serviceID string, resolved resolvedCheck) *checkMonitor {
	renewed := false
	for _, old := range r.listed {
		if old.of == r.alloc || old.instance.ID != serviceID {
			continue
		}
		renewed = true
		if at := slices.IndexFunc(old.monitors, func(m *checkMonitor) bool { return reflect.DeepEqual(m.resolvedCheck, resolved) }); at >= 0 {
			m := old.monitors[at]
			old.monitors = slices.Delete(old.monitors, at, at+1)
			return m
		}
	}

	spec := resolved.check
	m := &checkMonitor{resolvedCheck: resolved}
	m.settled = model.CheckResult{Name: spec.Name, Status: check.Initial(spec), OnUpdate: spec.OnUpdate, Since: r.now}
	var known model.CheckStatus
	// What an earlier runner found still stands, so that restarting the agent takes no service out of use.
	if found, ok := findResult(r.report.Services, serviceID, spec.Name); ok && !renewed {
		m.settled, known = found, found.Status
	}
	m.latest = m.settled

	target := check.Target{Address: resolved.address, Consul: resolved.consul, Exec: r.scriptRunner(spec.Task)}
	probe := func(ctx context.Context) check.Outcome { return r.node.config.Probe(ctx, spec, target) }
	m.stop = r.workers.spawnUntil(func(ctx context.Context) {
		check.Monitor(ctx, spec, known, probe, func(reading check.Reading) {
			r.workers.post(func() {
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

// scriptRunner returns what runs a script check in a task.
func (r *serviceRegistry) scriptRunner(name string) func(context.Context, []string, io.Writer) (model.Exit, error) {
	return func(ctx context.Context, argv []string, output io.Writer) (model.Exit, error) {
		var t *task
		err := r.ask(ctx, func() (err error) {
			t, err = r.runningTask(name)
			if err == nil {
				argv = r.argvIn(t, argv)
			}
			return err
		})
		if err != nil {
			return model.Exit{}, err
		}
		return t.driver.Exec(ctx, t.id, drivers.Command{Argv: argv, Stdout: output, Stderr: output})
	}
}

func (r *serviceRegistry) probed(m *checkMonitor, reading check.Reading) {
	m.probedAt = r.now
	m.latest.Output, m.latest.StatusCode = reading.Probe.Output, reading.Probe.StatusCode
	if reading.Status != m.settled.Status {
		m.latest.Status, m.latest.Since = reading.Status, r.now
		m.settled = m.latest
	}
	if m.check.Restart != nil && !reading.Early && r.endPause == nil { // a frozen task fails its checks
		r.restartIfUnhealthy(m, reading.Status)
	}
}

// restartIfUnhealthy applies check_restart. The grace counts from the latest start of the tasks that it would hit.
func (r *serviceRegistry) restartIfUnhealthy(m *checkMonitor, status model.CheckStatus) {
	spec := m.check
	var targets []*task
	var started time.Time
	for _, t := range r.tasks {
		if t.id.Name == spec.Task || spec.Task == "" && !t.isOneShot() && t.stage != dead {
			targets, started = append(targets, t), times.Latest(started, t.state.Started)
			if !t.isUp() {
				m.failures = 0
				return
			}
		}
	}
	var restart bool
	m.failures, restart = m.failures.after(*spec.Restart, status, r.now.Sub(started))
	if !restart {
		return
	}
	m.failures = 0
	for _, t := range targets {
		r.addEvent(t, EventRestartSignaled, "Check %q is unhealthy: %s", spec.Name, m.latest.Output)
		r.killer.beginKill(t, killedAsUnhealthy)
	}
}
