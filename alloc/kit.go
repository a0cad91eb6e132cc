package alloc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"caravan/alloc/allocdir"
	"caravan/alloc/artifact"
	"caravan/alloc/taskenv"
	"caravan/alloc/template"
	"caravan/drivers/builtin"
	"caravan/model"
)

// poststopPatience is how long the templates of a poststop task wait for a value, and so keep the alloc from ending.
const poststopPatience = time.Minute

// kit is what a task is given before it starts, and needs looking after while it lives. It lasts across restarts.
// A plain task has none, and the methods accept nil.
type kit struct {
	templates *template.Set // nil if the task has none
	listener  net.Listener  // nil if the task has no identity
	// firstScripts are to run once the task has started.
	firstScripts []model.Script

	// ctx is set while helpers look after the kit, which then close it. They count in keepers.
	ctx     context.Context
	cancel  context.CancelFunc
	keepers sync.WaitGroup
}

func needsKit(task *model.Task) bool {
	return len(task.Templates) > 0 || len(task.Artifacts) > 0 || task.PayloadFile != "" || task.Identity != model.Identity{}
}

func (k *kit) isKept() bool { return k != nil && k.ctx != nil && k.ctx.Err() == nil }

// env returns the variables that the templates define.
func (k *kit) env() map[string]string {
	if k == nil || k.templates == nil {
		return nil
	}
	return k.templates.Env()
}

// drop has the kit's helpers close it.
func (k *kit) drop() {
	if k.isKept() {
		k.cancel()
	}
}

// discard closes a kit that no helper has looked after.
func (k *kit) discard() {
	if k == nil || k.ctx != nil {
		return
	}
	if k.templates != nil {
		k.templates.Close()
	}
	if k.listener != nil {
		k.listener.Close()
	}
}

// keepKit serves a task's socket and follows its templates, until the kit is dropped.
func (r *Runner) keepKit(t *task) {
	k := t.kit
	k.ctx, k.cancel = context.WithCancel(r.crew.ctx)
	keep := func(work func()) {
		k.keepers.Add(1)
		r.crew.spawn(func(context.Context) {
			defer k.keepers.Done()
			work()
		})
	}
	if k.listener != nil {
		keep(func() {
			defer k.listener.Close()
			r.host.ServeTaskAPI(k.ctx, k.listener)
		})
	}
	if k.templates != nil {
		keep(func() { r.followTemplates(t, k) })
	}
}

// makeKit puts in place all that the task needs, from the bottom up: templates may read what was downloaded.
func (l *launch) makeKit(ctx context.Context) error {
	if l.kit != nil {
		l.kit.keepers.Wait() // so that two never write the same files
	}
	l.scope.Rendered = nil
	task, env := l.scope.Task, taskenv.New(l.scope)
	artifacts, templates := expandArtifacts(env, task.Artifacts), expandTemplates(env, task.Templates)
	owner, err := allocdir.OwnerOf(task)
	if err != nil {
		return err
	}
	if l.runner.node.config.SecretsInMemory && getsSecrets(task, artifacts, templates) {
		if err := l.runner.dir.MountSecrets(task.Name, task.Resources.SecretsMB); err != nil {
			return err
		}
	}
	if err := l.writeFiles(owner); err != nil {
		return err
	}
	if err := l.download(ctx, artifacts, owner); err != nil {
		return err
	}

	k := &kit{templates: l.newTemplates(env, templates, owner)}
	err = l.render(ctx, k, templates)
	if err == nil {
		err = l.listen(k)
	}
	if err != nil {
		k.discard()
		return err
	}
	l.kit = k
	return nil
}

// resumeKit takes up the kit of a task that runs already, and returns it with the task's templates.
func (l *launch) resumeKit() (*kit, []model.Template) {
	task, env := l.scope.Task, taskenv.New(l.scope)
	owner, ownerErr := allocdir.OwnerOf(task)
	templates := expandTemplates(env, task.Templates)
	k := &kit{templates: l.newTemplates(env, templates, owner)}
	if err := errors.Join(ownerErr, l.listen(k)); err != nil {
		l.runner.warn("cannot restore all that a running task was given", err)
	}
	return k, templates
}

func (l *launch) listen(k *kit) error {
	if l.scope.Task.Identity == (model.Identity{}) {
		return nil
	}
	listener, err := l.runner.dir.Listen(l.scope.Task.Name)
	if err != nil {
		return fmt.Errorf("making the task's API socket: %w", err)
	}
	k.listener = listener
	return nil
}

// writeFiles writes the task's token and, before its first run, the payload of its dispatch.
func (l *launch) writeFiles(owner *allocdir.Owner) error {
	task, dir := l.scope.Task, l.runner.dir
	if task.Identity.File {
		// A container's users are not known here, and its task's folder shuts out those of the host.
		mode := fs.FileMode(0o600)
		if builtin.Traits(task.Driver).OwnUsers {
			mode = 0o644
		}
		name := cmp.Or(task.Identity.Filepath, allocdir.Secrets+"/nomad_token")
		if err := dir.WriteFile(task.Name, name, []byte(l.scope.Token), mode, owner); err != nil {
			return fmt.Errorf("writing the task's token: %w", err)
		}
	}
	if dispatch := l.scope.Alloc.Spec.Dispatch; dispatch != nil && len(dispatch.Payload) > 0 && task.PayloadFile != "" && l.number == 1 {
		if err := dir.WriteFile(task.Name, allocdir.Local+"/"+task.PayloadFile, dispatch.Payload, 0o644, owner); err != nil {
			return fmt.Errorf("writing the dispatch's payload: %w", err)
		}
	}
	return nil
}

// download fetches the artifacts. After the first run only those in the secrets folder can have been lost.
func (l *launch) download(ctx context.Context, artifacts []model.Artifact, owner *allocdir.Owner) error {
	into := artifact.Task{AllocDir: l.scope.AllocDir, Name: l.scope.Task.Name}
	into.UID, into.GID = owner.IDs()
	for _, spec := range artifacts {
		if l.number > 1 && !isSecret(spec.Destination) {
			continue
		}
		into.InMemory = l.runner.node.config.SecretsInMemory && isSecret(spec.Destination)
		l.tell(EventDownloading, "Downloading "+artifact.Describe(spec.Source))
		if err := artifact.Fetch(ctx, spec, into, l.runner.node.config.Artifacts); err != nil {
			return &setback{kind: EventDownloadFailed, err: err, retry: artifact.Retryable(err)}
		}
	}
	return nil
}

func (l *launch) newTemplates(env taskenv.Env, specs []model.Template, owner *allocdir.Owner) *template.Set {
	if len(specs) == 0 {
		return nil
	}
	a := l.scope.Alloc
	task := template.Task{
		Workload: model.Workload{Job: a.Job, Group: a.Group, Task: l.scope.Task.Name},
		AllocDir: l.scope.AllocDir,
		Env:      env.WithProperties(),
		Secret:   []byte(l.runner.host.TaskToken(a, l.scope.Task.Name)),
		Watch:    l.runner.dir.Watch,
	}
	task.UID, task.GID = owner.IDs()
	return template.New(task, specs, l.runner.host.Templates())
}

func (l *launch) render(ctx context.Context, k *kit, specs []model.Template) error {
	if k.templates == nil {
		return nil
	}
	if l.scope.Task.Hook == model.Poststop {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, poststopPatience)
		defer cancel()
	}
	_, err := k.templates.Render(ctx, func(missing []string) { l.tell(EventTemplate, "Missing: "+strings.Join(missing, ", ")) })
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("a value was still missing after %v, which is as long as a poststop task waits", poststopPatience)
	}
	if err != nil {
		return &setback{kind: EventTemplate, err: err}
	}
	for _, spec := range specs {
		if script := spec.ChangeScript; spec.ChangeMode == model.ChangeScript && script != nil && script.RunOnFirstRender {
			k.firstScripts = append(k.firstScripts, *script)
		}
	}
	return nil
}

func expandArtifacts(env taskenv.Env, specs []model.Artifact) []model.Artifact {
	specs = slices.Clone(specs)
	for i := range specs {
		spec := &specs[i]
		spec.Source, spec.Destination = env.Expand(spec.Source), env.ExpandPath(spec.Destination)
		spec.Options, spec.Headers = env.ExpandMap(spec.Options), env.ExpandMap(spec.Headers)
	}
	return specs
}

func expandTemplates(env taskenv.Env, specs []model.Template) []model.Template {
	specs = slices.Clone(specs)
	for i := range specs {
		spec := &specs[i]
		spec.Source, spec.Destination = env.ExpandPath(spec.Source), env.ExpandPath(spec.Destination)
		if spec.ChangeScript != nil {
			script := *spec.ChangeScript
			script.Command, script.Args = env.Expand(script.Command), env.ExpandAll(script.Args)
			spec.ChangeScript = &script
		}
	}
	return specs
}

// getsSecrets reports whether Caravan puts anything in the task's secrets folder.
func getsSecrets(task *model.Task, artifacts []model.Artifact, templates []model.Template) bool {
	return task.Identity != model.Identity{} ||
		slices.ContainsFunc(artifacts, func(a model.Artifact) bool { return isSecret(a.Destination) }) ||
		slices.ContainsFunc(templates, func(t model.Template) bool { return isSecret(t.Destination) })
}

func isSecret(destination string) bool {
	return strings.HasPrefix(path.Clean("/"+destination)+"/", "/"+allocdir.Secrets+"/")
}
