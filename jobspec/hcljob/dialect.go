package hcljob

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/nomad/api"

	"caravan/jobspec/expr"
)

// dialect says how the syntax of one kind of block departs from its struct in the API.
type dialect struct {
	// extra points to a tagged struct of further labels and settings that the block may have.
	extra any
	// finish moves those to where the API wants them, once the block is decoded.
	finish func(where hcl.Range) hcl.Diagnostics
}

// dialectOf returns the dialect of the block that is decoded into target. For most it is empty.
func dialectOf(target any) dialect {
	switch t := target.(type) {
	case *api.Job:
		extra := &jobExtra{}
		return dialect{extra, extra.bounded(func() { extra.finish(t) })}
	case *api.TaskGroup:
		extra := &inherited{}
		return dialect{extra, extra.bounded(func() { finishGroup(t, extra) })}
	case *api.Task:
		extra := &taskExtra{}
		return dialect{extra, infallible(func() { extra.finish(t) })}
	case *taskScaling:
		return dialect{finish: t.finish}
	case *api.Constraint:
		extra := &constraintExtra{}
		return dialect{extra, func(where hcl.Range) hcl.Diagnostics { return extra.finish(t, where) }}
	case *api.Affinity:
		extra := &shorthands{}
		return dialect{extra, infallible(func() { extra.finishAffinity(t) })}
	case *api.PeriodicConfig:
		return dialect{finish: infallible(func() { finishPeriodic(t) })}
	case *api.Template:
		return dialect{finish: infallible(func() { finishTemplate(t) })}
	case *api.Vault:
		return dialect{finish: infallible(func() { finishVault(t) })}
	}
	return dialect{}
}

func infallible(finish func()) func(hcl.Range) hcl.Diagnostics {
	return func(hcl.Range) hcl.Diagnostics {
		finish()
		return nil
	}
}

// inherited holds the blocks that a job or group may have on behalf of its tasks.
type inherited struct {
	Vault   *api.Vault    `hcl:"vault,block"`
	Secrets []*api.Secret `hcl:"secret,block"`
}

// maxInheritedSecrets bounds the list that is copied into each task.
const maxInheritedSecrets = 64

// bounded is like infallible, but refuses to hand down too much.
func (i *inherited) bounded(finish func()) func(hcl.Range) hcl.Diagnostics {
	return func(where hcl.Range) hcl.Diagnostics {
		if len(i.Secrets) > maxInheritedSecrets {
			return expr.Errorf(where, "a job or group has at most %d secret blocks", maxInheritedSecrets)
		}
		finish()
		return nil
	}
}

func (i *inherited) handDown(group *api.TaskGroup) {
	for _, task := range group.Tasks {
		task.Vault = cmp.Or(task.Vault, i.Vault)
		task.Secrets = append(task.Secrets, i.Secrets...)
	}
}

type jobExtra struct {
	inherited
	Label string      `hcl:",label"`
	Tasks []*api.Task `hcl:"task,block"` // each stands for a group of the same name
}

func (e *jobExtra) finish(job *api.Job) {
	job.ID, job.Name = cmp.Or(job.ID, new(e.Label)), cmp.Or(job.Name, new(e.Label))
	var implied []*api.TaskGroup
	for _, task := range e.Tasks {
		implied = append(implied, &api.TaskGroup{Name: new(task.Name), Tasks: []*api.Task{task}})
	}
	job.TaskGroups = append(implied, job.TaskGroups...)
	for _, group := range job.TaskGroups {
		e.handDown(group)
	}
}

func finishGroup(group *api.TaskGroup, extra *inherited) {
	extra.handDown(group)
	sortPorts(group.Networks)
	if group.Scaling != nil {
		group.Scaling.Type = cmp.Or(group.Scaling.Type, api.ScalingPolicyTypeHorizontal)
	}
}

type taskExtra struct {
	Scaling []*taskScaling `hcl:"scaling,block"`
}

func (e *taskExtra) finish(task *api.Task) {
	for _, scaling := range e.Scaling {
		task.ScalingPolicies = append(task.ScalingPolicies, &scaling.ScalingPolicy)
	}
	if task.Resources != nil {
		sortPorts(task.Resources.Networks)
	}
	isDefault := func(id *api.WorkloadIdentity) bool { return id.Name == "" || id.Name == "default" }
	if i := slices.IndexFunc(task.Identities, isDefault); i >= 0 {
		task.Identity = task.Identities[i]
		task.Identities = slices.Delete(task.Identities, i, i+1)
	}
}

// taskScaling is a scaling block in a task, whose label names a resource.
type taskScaling struct {
	api.ScalingPolicy
	Resource string `hcl:",label"`
}

func (s *taskScaling) finish(where hcl.Range) hcl.Diagnostics {
	resource := strings.ToLower(s.Resource)
	s.Type = cmp.Or(s.Type, "vertical_"+resource)
	if resource != "cpu" && resource != "mem" {
		return expr.Errorf(where, `a task's scaling block is named "cpu" or "mem"`)
	}
	return nil
}

// sortPorts moves the static ports to their own list: a file writes both kinds as port blocks.
func sortPorts(networks []*api.NetworkResource) {
	for _, network := range networks {
		ports := network.DynamicPorts
		network.DynamicPorts = nil
		for _, port := range ports {
			if port.Value > 0 {
				network.ReservedPorts = append(network.ReservedPorts, port)
			} else {
				network.DynamicPorts = append(network.DynamicPorts, port)
			}
		}
	}
}

func finishPeriodic(p *api.PeriodicConfig) {
	if p.Spec != nil || p.Specs != nil {
		p.SpecType = new(api.PeriodicSpecCron)
	}
}

func finishTemplate(t *api.Template) {
	t.ChangeMode = cmp.Or(t.ChangeMode, new("restart"))
	t.Perms = cmp.Or(t.Perms, new("0644"))
	t.Splay = cmp.Or(t.Splay, new(5*time.Second))
	t.ErrMissingKey = cmp.Or(t.ErrMissingKey, new(false))
	if script := t.ChangeScript; script != nil {
		script.Timeout = cmp.Or(script.Timeout, new(5*time.Second))
		script.FailOnError = cmp.Or(script.FailOnError, new(false))
		if script.Args == nil {
			script.Args = []string{}
		}
	}
}

func finishVault(v *api.Vault) {
	v.Env = cmp.Or(v.Env, new(true))
	v.DisableFile = cmp.Or(v.DisableFile, new(false))
	v.ChangeMode = cmp.Or(v.ChangeMode, new("restart"))
}
