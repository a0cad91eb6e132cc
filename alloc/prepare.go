package alloc

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"caravan/alloc/allocdir"
	"caravan/alloc/artifact"
	"caravan/alloc/credentials"
	"caravan/alloc/taskenv"
	"caravan/alloc/template"
	"caravan/drivers"
	"caravan/model"
)

// prepareStep is one thing that is done for a task before its driver is asked to start it.
type prepareStep struct {
	// do runs on a worker, and keeps its results in the launch. An error fails the task for good, unless it is a
	// *startFailure that says otherwise.
	do func(*launch, context.Context) error
	// setsUp, if set, makes the step part of the setup of the tasks for which it holds. A setup lasts across restarts,
	// so such a step is done again only for a new one. Any other step is done before every start of every task.
	setsUp func(*model.Task) bool
}

// prepareSteps lists the steps in their order. Each may use what those before it have put in place: an artifact goes
// onto the sticky disk, and a template reads the alloc's address or a file that was downloaded.
func prepareSteps() []prepareStep {
	return []prepareStep{
		{do: (*launch).openStorage},
		{do: (*launch).enterSandbox},
		{do: (*launch).issueCredentials, setsUp: credentials.Needed},
		{do: (*launch).readSecrets, setsUp: func(t *model.Task) bool { return len(t.Secrets) > 0 }},
		{do: (*launch).writePayload, setsUp: func(t *model.Task) bool { return t.PayloadFile != "" }},
		{do: (*launch).download, setsUp: func(t *model.Task) bool { return len(t.Artifacts) > 0 }},
		{do: (*launch).loadTemplates, setsUp: hasTemplates},
		{do: (*launch).renderTemplates, setsUp: hasTemplates},
		{do: (*launch).listen, setsUp: hasIdentity},
	}
}

func hasTemplates(t *model.Task) bool { return len(t.Templates) > 0 }
func hasIdentity(t *model.Task) bool  { return t.Identity != model.Identity{} }

func needsSetup(task *model.Task) bool {
	return slices.ContainsFunc(prepareSteps(), func(step prepareStep) bool { return step.setsUp != nil && step.setsUp(task) })
}

// prepare takes the task through the steps.
func (l *launch) prepare(ctx context.Context) error {
	earlier := l.setup
	settingUp := needsSetup(l.scope.Task) && !earlier.isKept()
	if settingUp {
		earlier.awaitClosed() // so that two never write the same files
		l.setup, l.scope.Rendered = new(taskSetup), nil
	}
	for _, step := range prepareSteps() {
		if step.setsUp != nil && (!settingUp || !step.setsUp(l.scope.Task)) {
			continue
		}
		if err := step.do(l, ctx); err != nil {
			l.setup.discard()
			l.setup = earlier
			return err
		}
	}
	l.scope.Rendered = l.setup.env()
	return nil
}

func (l *launch) openStorage(ctx context.Context) (err error) {
	l.volumes, err = l.storage.open(ctx, l.scope.Alloc, l.scope.Task.Hook != model.Poststop)
	return err
}

// enterSandbox finds the alloc's network namespace, unless it uses the host's.
func (l *launch) enterSandbox(ctx context.Context) error {
	if l.sandbox == nil {
		return nil
	}
	a, groupScope := l.scope.Alloc, l.scope
	groupScope.Task = nil
	network, env := a.GroupSpec().Network, taskenv.New(groupScope)
	namespace, err := l.sandbox.ensure(ctx, drivers.SandboxSpec{
		Alloc:    a.ID,
		Mode:     network.Mode,
		Hostname: env.Expand(network.Hostname),
		DNS:      expandDNS(env, network.DNS),
		Ports:    a.Report.Grant.Ports,
	})
	if err != nil {
		return driverFailure(EventSetupFailure, fmt.Errorf("making the alloc's network: %w", err))
	}
	l.namespace, l.scope.Address = &namespace, namespace.Address
	return nil
}

// writePayload writes the payload of a dispatch, before the task's first run.
func (l *launch) writePayload(context.Context) error {
	dispatch := l.scope.Alloc.Spec.Dispatch
	if dispatch == nil || len(dispatch.Payload) == 0 || l.number > 1 {
		return nil
	}
	owner, err := allocdir.OwnerOf(l.scope.Task)
	if err == nil {
		err = l.runner.dir.WriteFile(l.scope.Task.Name, allocdir.Local+"/"+l.scope.Task.PayloadFile, dispatch.Payload, 0o644, owner)
	}
	if err != nil {
		return fmt.Errorf("writing the dispatch's payload: %w", err)
	}
	return nil
}

// download fetches the artifacts. After the first run only those in the secrets folder can have been lost.
func (l *launch) download(ctx context.Context) error {
	owner, err := allocdir.OwnerOf(l.scope.Task)
	if err != nil {
		return err
	}
	node, env := l.runner.node, taskenv.New(l.scope)
	into := artifact.Task{AllocDir: l.scope.AllocDir, Name: l.scope.Task.Name}
	into.UID, into.GID = owner.IDs()
	into.Ahead = node.AheadDir(l.scope.Alloc.Slot(), l.scope.Alloc.GroupSpec().RunDigest)
	for _, spec := range l.scope.Task.Artifacts {
		spec = expandArtifact(env, spec)
		if l.number > 1 && !isSecret(spec.Destination) {
			continue
		}
		into.InMemory = node.mayMount.Load() && isSecret(spec.Destination)
		l.addEvent(EventDownloading, "Downloading "+artifact.Describe(spec.Source))
		if err := artifact.Fetch(ctx, spec, into, node.config.Artifacts); err != nil {
			return &startFailure{kind: EventDownloadFailed, err: err, retry: artifact.Retryable(err)}
		}
	}
	return nil
}

func isSecret(destination string) bool {
	return strings.HasPrefix(path.Clean("/"+destination)+"/", "/"+allocdir.Secrets+"/")
}

// loadTemplates makes the task's set of templates, and writes nothing. With an error, it has made one all the same.
func (l *launch) loadTemplates(context.Context) error {
	a, task, host := l.scope.Alloc, l.scope.Task, l.runner.host
	if !hasTemplates(task) {
		return nil
	}
	env := taskenv.New(l.scope)
	l.templates = slices.Clone(task.Templates)
	for i := range l.templates {
		spec := &l.templates[i]
		spec.Source, spec.Destination = env.ExpandPath(spec.Source), env.ExpandPath(spec.Destination)
	}
	reader := l.reader(env)
	owner, err := allocdir.OwnerOf(task)
	reader.UID, reader.GID = owner.IDs()
	l.setup.templates = template.New(reader, l.templates, host.Templates(a.Job))
	return err
}

// readerOf describes a task to package template, as far as that needs no runner.
func readerOf(scope taskenv.Scope, env taskenv.Env) template.Task {
	return template.Task{
		Workload:  model.Workload{Job: scope.Alloc.Job, Group: scope.Alloc.Group, Task: scope.Task.Name},
		AllocDir:  scope.AllocDir,
		Env:       env.WithProperties(),
		Sensitive: sensitive(scope),
	}
}

// reader describes the task to package template.
func (l *launch) reader(env taskenv.Env) template.Task {
	reader := readerOf(l.scope, env)
	reader.Credentials, reader.Watch = l.setup.credentials, l.runner.dir.Watch
	reader.Waiting = func(waits []model.Wait) { l.reportWaits(ofTemplates, waits) }
	reader.Secret = []byte(l.runner.host.TaskToken(l.scope.Alloc, l.scope.Task.Name))
	if reader.Credentials != nil {
		reader.Vault = reader.Credentials.Session()
	}
	return reader
}

// poststopPatience is how long a poststop task waits for Vault or for a value, and so keeps the alloc from ending.
const poststopPatience = time.Minute

func (l *launch) renderTemplates(ctx context.Context) error {
	err := l.await(ctx, func(ctx context.Context) error {
		_, err := l.setup.templates.Render(ctx)
		return err
	})
	if err != nil {
		return &startFailure{kind: EventTemplate, err: err}
	}
	for _, spec := range l.templates {
		if script := spec.ChangeScript; spec.ChangeMode == model.ChangeScript && script != nil && script.RunOnFirstRender {
			l.setup.firstScripts = append(l.setup.firstScripts, *script)
		}
	}
	return nil
}

// listen makes the socket on which a task with an identity reaches the API.
func (l *launch) listen(context.Context) error {
	if !hasIdentity(l.scope.Task) {
		return nil
	}
	listener, err := l.runner.dir.Listen(l.scope.Task.Name)
	if err != nil {
		return fmt.Errorf("making the task's API socket: %w", err)
	}
	l.setup.listener = listener
	return nil
}
