package alloc

import (
	"cmp"
	"slices"

	"caravan/alloc/taskenv"
	"caravan/model"
)

// serviceRegistry keeps the alloc's entries in the catalog, and runs their checks.
type serviceRegistry struct {
	*state

	killer killer
	listed []*service
}

// service is an entry that the alloc has in the catalog.
type service struct {
	spec     *model.ServiceSpec
	of       *model.Alloc // the version and placement that it was worked out from
	instance model.ServiceInstance
	monitors []*checkMonitor
}

func isOfGroup(s model.ServiceInstance) bool { return s.Task == "" }

// suspendsGroupServices reports whether the task is a main one in the middle of a restart that was ordered.
// A restart for a template does not count: the tasks whose templates list the service would restart in their turn.
func (t *task) suspendsGroupServices() bool {
	return t.spec.Hook == model.Main && t.kill.reason != notKilled && t.kill.reason != killedForTemplates
}

// serves reports whether a service belongs in the catalog now. A task's does while the task is up, and the
// group's while any main task or sidecar is.
func (r *serviceRegistry) serves(spec *model.ServiceSpec) bool {
	if spec.Task != "" {
		t := r.task(spec.Task)
		return t != nil && t.isUp() && r.isWanted(t) && !r.halting
	}
	return !r.isWindingDown() && !r.halting &&
		!slices.ContainsFunc(r.tasks, (*task).suspendsGroupServices) &&
		slices.ContainsFunc(r.tasks, func(t *task) bool {
			return !t.isOneShot() && (t.isUp() || t.kill.reason == killedForTemplates && t.stage != backingOff)
		})
}

// listNew adds the services that have come to belong in the catalog, and renews them after an update.
func (r *serviceRegistry) listNew() {
	specs := r.alloc.GroupSpec().Services
	for i := range specs {
		spec := &specs[i]
		isListed := func(s *service) bool { return s.spec == spec && s.of == r.alloc }
		if !r.serves(spec) || slices.ContainsFunc(r.listed, isListed) {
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

func (r *serviceRegistry) locator(spec *model.ServiceSpec) locator {
	t := r.task(spec.Task)
	place := locator{scope: r.scopeOf(t), spec: spec}
	place.scope.Tokens, place.scope.Secrets = nil, nil // a service is in the report, which every token reads
	if t != nil {
		place.run = t.run
	}
	return place
}

func (r *serviceRegistry) list(spec *model.ServiceSpec) error {
	place := r.locator(spec)
	env := taskenv.New(place.scope)
	instance, err := place.instance(env)
	if err != nil {
		return err
	}
	s := &service{spec: spec, of: r.alloc, instance: instance}
	r.listed = append(r.listed, s)
	checkEnv := taskenv.New(r.scopeOf(r.task(spec.Task))) // a check may send a token, as only its name is reported
	for _, declared := range spec.Checks {
		resolved, err := place.check(checkEnv, declared)
		if err != nil {
			return err
		}
		resolved.check.Name = env.Expand(declared.Name)
		s.monitors = append(s.monitors, r.monitor(instance.ID, resolved))
	}
	return nil
}

// unlistOld removes the services that no longer belong in the catalog, and reports those that do.
func (r *serviceRegistry) unlistOld() {
	r.listed = slices.DeleteFunc(r.listed, func(s *service) bool {
		if s.of == r.alloc && r.serves(s.spec) {
			return false
		}
		for _, m := range s.monitors {
			m.stop()
		}
		return true
	})
	r.report.Services = r.instances(func(m *checkMonitor) model.CheckResult { return m.settled })
	r.reportUnlisted()
}

// reportUnlisted reports, for the job's own templates, the services that are not in the catalog only because their
// tasks are starting or restarting.
//
// Say that a task's template lists the task's own service, to find the other members of a cluster. With the catalog
// alone it would see none, and start. That lists the service, which changes the file, which restarts the task. That
// unlists the service, which changes the file again, for ever.
func (r *serviceRegistry) reportUnlisted() {
	r.report.Unlisted = nil
	specs := r.alloc.GroupSpec().Services
	for i := range specs {
		spec := &specs[i]
		if r.serves(spec) || !r.willServe(spec) || !jobHasTemplates(r.alloc.Spec) {
			continue
		}
		place := r.locator(spec)
		instance, err := place.instance(taskenv.New(place.scope))
		if err != nil {
			continue // its address is known only once the task has started
		}
		for _, c := range spec.Checks {
			instance.Checks = append(instance.Checks, model.CheckResult{Name: c.Name, Status: model.CheckPending, OnUpdate: c.OnUpdate})
		}
		r.report.Unlisted = append(r.report.Unlisted, instance)
	}
}

// willServe reports whether a service is to be in the catalog once the alloc's tasks have started.
func (r *serviceRegistry) willServe(spec *model.ServiceSpec) bool {
	t := r.task(spec.Task)
	return !r.isWindingDown() && !r.halting && (t == nil || t.stage != dead && t.spec.Hook != model.Poststop)
}

func jobHasTemplates(job *model.Job) bool {
	return slices.ContainsFunc(job.Groups, func(g *model.Group) bool { return slices.ContainsFunc(g.Tasks, hasTemplates) })
}

func (r *serviceRegistry) instances(result func(*checkMonitor) model.CheckResult) (instances []model.ServiceInstance) {
	for _, s := range r.listed {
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
