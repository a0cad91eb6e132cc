package api

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/alloc"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/internal/terminal"
	"caravan/api/internal/usage"
	"caravan/drivers"
	"caravan/model"
)

// taskHandlers reach the running tasks of this node's allocs.
type taskHandlers struct {
	*backend

	meter taskMeter
}

// runner returns the runner of one of this node's allocs.
func (h taskHandlers) runner(c *call.Call, a *model.Alloc) (*alloc.Runner, error) {
	if runner := h.agent.Runner(c.Context(), a.ID); runner != nil {
		return runner, nil
	}
	if a.Ended() {
		return nil, model.Conflict.Errorf("alloc %s has ended: %s", model.Short(a.ID), a.Cause())
	}
	return nil, model.Unavailable.Errorf("alloc %s is not running yet; try again", model.Short(a.ID))
}

func (h taskHandlers) signalAlloc(c *call.Call, a *model.Alloc) error {
	request, err := call.Decode[nomad.AllocSignalRequest](c)
	if err != nil {
		return err
	}
	runner, err := h.runner(c, a)
	if err != nil {
		return err
	}
	if err := runner.Signal(c.Context(), request.Task, cmp.Or(request.Signal, "SIGKILL")); err != nil {
		return err
	}
	return c.Done()
}

func (h taskHandlers) restartAlloc(c *call.Call, a *model.Alloc) error {
	request, err := call.Decode[nomad.AllocationRestartRequest](c)
	if err != nil {
		return err
	}
	runner, err := h.runner(c, a)
	switch {
	case err != nil:
	case request.AllTasks && request.TaskName != "":
		err = model.Invalid.Errorf("give either TaskName or AllTasks, not both")
	case request.AllTasks:
		err = runner.RestartAll(c.Context())
	default:
		err = runner.Restart(c.Context(), request.TaskName)
	}
	if err != nil {
		return err
	}
	return c.Done()
}

func (h taskHandlers) allocChecks(c *call.Call, a *model.Alloc) (err error) {
	var services []model.ServiceInstance
	if runner := h.agent.Runner(c.Context(), a.ID); runner != nil {
		services, err = runner.Checks(c.Context())
		if err != nil {
			return err
		}
	}
	return c.Reply(render.Checks(a, services))
}

func (h taskHandlers) allocStats(c *call.Call, a *model.Alloc) error {
	tasks := h.meter.measure(c, a)[a.ID]
	if name := c.Text("task"); name != "" {
		if _, err := taskOf(a, name); err != nil {
			return err
		}
		tasks = slices.DeleteFunc(tasks, func(t usage.Task) bool { return t.Name != name })
	}
	return c.Reply(usage.Render(tasks, h.agent.Now()))
}

// taskOf returns the task of that name, which may be left out if the alloc has only one.
func taskOf(a *model.Alloc, name string) (*model.Task, error) {
	group := a.GroupSpec()
	if name == "" && len(group.Tasks) == 1 {
		return group.Tasks[0], nil
	}
	if task := group.Task(name); task != nil {
		return task, nil
	}
	names := render.Each(group.Tasks, func(t *model.Task) string { return t.Name })
	return nil, model.Invalid.Errorf("alloc %s has no task %q; it has %q", model.Short(a.ID), name, names)
}

func (h taskHandlers) exec(c *call.Call, a *model.Alloc) error {
	var argv []string
	if err := json.Unmarshal([]byte(c.Text("command")), &argv); err != nil || len(argv) == 0 {
		return model.Invalid.Errorf(`the parameter command must be a JSON list, such as ["/bin/sh"]`)
	}
	return h.runInTask(c, a, argv)
}

func (h taskHandlers) runAction(c *call.Call, a *model.Alloc) error {
	if a.Job.ID != c.ID {
		return model.Invalid.Errorf("alloc %s is not part of job %s", model.Short(a.ID), c.ID)
	}
	task, err := taskOf(a, c.Text("task"))
	if err != nil {
		return err
	}
	for _, action := range task.Actions {
		if action.Name == c.Text("action") {
			return h.runInTask(c, a, append([]string{action.Command}, action.Args...))
		}
	}
	return model.NotFound.Errorf("action %q of task %s not found", c.Text("action"), task.Name)
}

func (h taskHandlers) runInTask(c *call.Call, a *model.Alloc, argv []string) error {
	tty := c.Flag("tty", false)
	// The tasks of a group share a folder, so a shell in one has a hold on the others.
	if err := cmp.Or(c.Err(), c.Caller.NeedRawExec("running a command in its alloc", a.GroupSpec())); err != nil {
		return err
	}
	runner, err := h.runner(c, a)
	if err != nil {
		return err
	}
	terminal.Serve(c.Writer, c.Request, drivers.Command{Argv: argv, TTY: tty}, func(ctx context.Context, command drivers.Command) (int, error) {
		exit, err := runner.Exec(ctx, c.Text("task"), command)
		return render.ExitCode(exit), err
	})
	return nil
}

// taskMeter measures the tasks of this node's allocs.
type taskMeter struct {
	*backend

	usage *usage.Meter
}

// measure returns what the running tasks of some of this node's allocs use.
func (m taskMeter) measure(c *call.Call, allocs ...*model.Alloc) map[model.AllocID][]usage.Task {
	sources := map[model.AllocID]usage.Source{}
	for _, a := range allocs {
		if runner := m.agent.Runner(c.Context(), a.ID); runner != nil {
			sources[a.ID] = runner.Stats
		}
	}
	total := m.self().Total
	return m.usage.Measure(c.Context(), sources, float64(total.CPU)/float64(max(total.Cores, 1)))
}
