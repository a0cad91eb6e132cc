package alloc

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/google/uuid"

	"caravan/alloc/artifact"
	"caravan/alloc/taskenv"
	"caravan/alloc/template"
	"caravan/drivers"
	"caravan/drivers/builtin"
	"caravan/internal/redact"
	"caravan/model"
)

// AheadDir returns the folder in which artifacts wait for a slot's next alloc.
func (n *Node) AheadDir(slot model.Slot, digest model.Digest) string {
	return filepath.Join(n.config.AheadDir, uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%#v %x", slot, digest)).String())
}

// PrepareAhead does what a slot's next alloc needs that takes neither its predecessor's ports nor its data: it fetches
// its artifacts and pulls its images. With an error, it says whether trying again is unlikely to help.
func (n *Node) PrepareAhead(ctx context.Context, job *model.Job, slot model.Slot, progress func(string)) (final bool, err error) {
	group := job.Group(slot.Group)
	for _, task := range group.Tasks {
		final, err = n.prepareTaskAhead(ctx, job, slot, task, progress)
		if err != nil && !mayBeSupplied(group, task) {
			return final, fmt.Errorf("task %s: %w", task.Name, err)
		}
	}
	return false, ctx.Err()
}

// mayBeSupplied reports whether a task comes after one that is root on the node, and so may build its image, serve its
// artifact or write its variable.
func mayBeSupplied(group *model.Group, task *model.Task) bool {
	return task.Hook != model.Prestart && slices.ContainsFunc(group.Tasks, func(t *model.Task) bool {
		return t.Hook == model.Prestart && builtin.Traits(t.Driver).RootOnNode
	})
}

// AwaitStartable returns once a slot's next alloc would find its mounts and its variables, or ctx has ended. Until then
// it tells lacks what is missing. It cannot ask Vault, which takes the identity of a real alloc.
func (n *Node) AwaitStartable(ctx context.Context, job *model.Job, slot model.Slot, lacks func(string)) {
	a, host := n.imagine(job, slot, 1), n.config.Host
	if storage := n.ResolveStorage(a); len(storage) > 0 {
		host.AwaitStorage(ctx, StorageRequest{Alloc: a, Storage: storage, Waiting: func(reason string, _ *model.Transfer) { lacks(reason) }})
	}
	for _, task := range a.GroupSpec().Tasks {
		if task.Hook == model.Poststop || mayBeSupplied(a.GroupSpec(), task) || n.config.Credentials.UsesVault(task) {
			continue
		}
		scope, source := n.scopeOf(a, task), host.Templates(a.Job)
		reader := readerOf(scope, taskenv.New(scope))
		reader.Waiting = func(waits []model.Wait) {
			if len(waits) > 0 {
				lacks("task " + task.Name + " waits for " + shorten(redact.Text(waits[0].String()), maxWaitBytes))
			}
		}
		// A block that cannot be read fails the task, which is no wait.
		scope.Secrets, _ = template.ReadBlocks(ctx, reader, task, taskenv.New(scope).Expand, source)
		reader.Env, reader.Sensitive = taskenv.New(scope).WithProperties(), sensitive(scope)
		template.AwaitValues(ctx, reader, task.Templates, source)
	}
}

func (n *Node) prepareTaskAhead(ctx context.Context, job *model.Job, slot model.Slot, task *model.Task, progress func(string)) (final bool, err error) {
	// The alloc does not exist yet. What reads the same for two imagined ones will read so for it too.
	env, other := taskenv.New(n.scopeOf(n.imagine(job, slot, 1), task)), taskenv.New(n.scopeOf(n.imagine(job, slot, 2), task))
	dir := n.AheadDir(slot, job.Group(slot.Group).RunDigest)
	for _, written := range task.Artifacts {
		spec := expandArtifact(env, written)
		if isSecret(spec.Destination) || !reflect.DeepEqual(spec, expandArtifact(other, written)) {
			continue // A secret must not wait on the disk.
		}
		progress("Downloading " + artifact.Describe(spec.Source))
		if err := artifact.FetchAhead(ctx, spec, dir, n.config.Artifacts); err != nil {
			return !artifact.Retryable(err), err
		}
	}
	driver, prepares := n.config.Drivers[task.Driver].(drivers.Preparer)
	if !prepares || !n.config.Host.State().Drivers[task.Driver].Pulls {
		return false, nil
	}
	config := env.ExpandConfig(task.Config)
	err = driver.Prepare(ctx, drivers.TaskSpec{ID: drivers.TaskID{Alloc: model.NewID[model.AllocID](), Name: task.Name}, Config: config}, progress)
	// An image's name or a login may come from a template, which is rendered only for a real alloc.
	if slices.ContainsFunc(task.Templates, func(t model.Template) bool { return t.Env }) && strings.Contains(string(config), "${") {
		return false, nil
	}
	refusal, refused := errors.AsType[*drivers.StartError](err)
	return refused && !refusal.Retry, err
}

// imagine returns an alloc that a slot might get. Each number gives it another ID and other ports.
func (n *Node) imagine(job *model.Job, slot model.Slot, number int) *model.Alloc {
	node, report := n.config.Host.State(), new(model.Report)
	for _, port := range job.Group(slot.Group).Network.Ports {
		report.Grant.Ports = append(report.Grant.Ports, model.PortBinding{
			Label: port.Label, Task: port.Task, IP: node.HostNetworks[model.DefaultHostNetwork], Port: max(port.Static, number), To: max(port.To, 0),
		})
	}
	placement := &model.Placement{ID: model.NewID[model.AllocID](), Job: slot.Job, Group: slot.Group, Index: slot.Index, Node: node.ID}
	return &model.Alloc{Placement: placement, Spec: job, Report: report}
}

// scopeOf returns what a task's settings can refer to before anything has been set up for it.
func (n *Node) scopeOf(a *model.Alloc, task *model.Task) taskenv.Scope {
	return taskenv.Scope{Alloc: a, Task: task, Node: n.config.Host.State(), AllocDir: n.Dir(a.ID).Path()}
}

func expandArtifact(env taskenv.Env, spec model.Artifact) model.Artifact {
	spec.Source, spec.Destination = env.Expand(spec.Source), env.ExpandPath(spec.Destination)
	spec.Options, spec.Headers = env.ExpandMap(spec.Options), env.ExpandMap(spec.Headers)
	return spec
}
