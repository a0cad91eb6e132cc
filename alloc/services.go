package alloc

import (
	"cmp"
	"slices"

	"caravan/alloc/taskenv"
	"caravan/model"
)

// service is an entry that the alloc has in the catalog.
type service struct {
	spec     *model.ServiceSpec
	of       *model.Alloc // the version and placement that it was worked out from
	instance model.ServiceInstance
	monitors []*monitor
}

func (s *service) isOfGroup() bool { return s.spec.Task == "" }

// suspendsGroupServices reports whether the task is a main one in the middle of a restart that was ordered.
// A restart for a template does not count: a template that lists its own group's service would never settle.
func (t *task) suspendsGroupServices() bool {
	return t.spec.Hook == model.Main && t.kill.reason != notKilled && t.kill.reason != killedForTemplates
}

// serves reports whether a service belongs in the catalog now. A task's does while the task is up, and the
// group's while any main task or sidecar is.
func (r *Runner) serves(spec *model.ServiceSpec) bool {
	if spec.Task != "" {
		t := r.task(spec.Task)
		return t != nil && t.isUp() && r.isWanted(t) && !r.halting
	}
	return !r.isWindingDown() && !r.halting &&
		!slices.ContainsFunc(r.tasks, (*task).suspendsGroupServices) &&
		slices.ContainsFunc(r.tasks, func(t *task) bool {
			return !t.isOneShot() && (t.isUp() || t.kill.reason == killedForTemplates && t.stage != resting)
		})
}

// listServices adds the services that have come to belong in the catalog, and renews them after an update.
func (r *Runner) listServices() {
	specs := r.alloc.GroupSpec().Services
	for i := range specs {
		spec := &specs[i]
		isListed := func(s *service) bool { return s.spec == spec && s.of == r.alloc }
		if !r.serves(spec) || slices.ContainsFunc(r.services, isListed) {
			continue
		}
		if err := r.list(spec); err != nil {
			culprit := r.tasks[0]
			if spec.Task != "" {
				culprit = r.task(spec.Task)
			}
			r.fail(culprit, model.CauseTaskFailed, EventHookFailed, "Cannot register service "+spec.Name+": "+err.Error())
		}
	}
}

func (r *Runner) list(spec *model.ServiceSpec) error {
	place := locator{scope: r.scopeOf(r.task(spec.Task)), spec: spec}
	if t := r.task(spec.Task); t != nil {
		place.run = t.run
	}
	env := taskenv.New(place.scope)
	instance, err := place.instance(env)
	if err != nil {
		return err
	}
	s := &service{spec: spec, of: r.alloc, instance: instance}
	r.services = append(r.services, s)
	for _, declared := range spec.Checks {
		aim, err := place.aim(env, declared)
		if err != nil {
			return err
		}
		s.monitors = append(s.monitors, r.monitor(instance.ID, aim))
	}
	return nil
}

// unlistServices removes the services that no longer belong in the catalog, and reports those that do.
func (r *Runner) unlistServices() {
	r.services = slices.DeleteFunc(r.services, func(s *service) bool {
		if s.of == r.alloc && r.serves(s.spec) {
			return false
		}
		for _, m := range s.monitors {
			m.stop()
		}
		return true
	})
	r.report.Services = r.instances(func(m *monitor) model.CheckResult { return m.settled })
}

func (r *Runner) instances(result func(*monitor) model.CheckResult) (instances []model.ServiceInstance) {
	for _, s := range r.services {
		instance := s.instance
		for _, m := range s.monitors {
			instance.Checks = append(instance.Checks, result(m))
		}
		instances = append(instances, instance)
	}
	// The order does not depend on which was listed first, so that a later runner reports the same.
	slices.SortStableFunc(instances, func(a, b model.ServiceInstance) int { return cmp.Compare(a.ID, b.ID) })
	return instances
}

// task returns the task of that name, or nil.
func (r *Runner) task(name string) *task {
	if at := slices.IndexFunc(r.tasks, func(t *task) bool { return t.id.Name == name }); at >= 0 {
		return r.tasks[at]
	}
	return nil
}
