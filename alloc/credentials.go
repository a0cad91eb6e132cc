package alloc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"caravan/alloc/allocdir"
	"caravan/alloc/confine"
	"caravan/alloc/credentials"
	"caravan/alloc/taskenv"
	"caravan/alloc/template"
	"caravan/drivers/builtin"
	"caravan/model"
)

// openCredentials makes the task's set of credentials, and writes nothing. With an error, it has made one all the same.
func (l *launch) openCredentials() error {
	task := credentials.Task{Alloc: l.scope.Alloc, Spec: l.scope.Task, Node: l.scope.Node.Node, AllocDir: l.scope.AllocDir, Mode: 0o600}
	if builtin.Traits(task.Spec.Driver).OwnUsers {
		// A container's users are not known here, and its task's folder shuts out those of the host.
		task.Mode = fs.FileMode(0o644)
	}
	owner, err := allocdir.OwnerOf(task.Spec)
	uid, gid := owner.IDs()
	task.Owner = confine.Owner{UID: uid, GID: gid}
	l.setup.credentials = l.runner.node.config.Credentials.Open(task)
	return err
}

// issueCredentials gives the task its identities, and waits for its Vault token.
func (l *launch) issueCredentials(ctx context.Context) error {
	if err := l.openCredentials(); err != nil {
		return err
	}
	defer l.reportWaits(ofCredentials, nil)
	err := l.await(ctx, func(ctx context.Context) error {
		return l.setup.credentials.Issue(ctx, func(waits []model.Wait) { l.reportWaits(ofCredentials, waits) })
	})
	l.setup.addTo(&l.scope)
	return err
}

// resumeCredentials takes up the credentials of a task that an earlier runner started.
func (l *launch) resumeCredentials() error {
	if !credentials.Needed(l.scope.Task) {
		return nil
	}
	err := l.openCredentials()
	l.setup.credentials.Resume(l.runner.host.TaskToken(l.scope.Alloc, l.scope.Task.Name))
	l.setup.addTo(&l.scope)
	return err
}

// readSecrets reads the task's secret blocks.
func (l *launch) readSecrets(ctx context.Context) error {
	env := taskenv.New(l.scope)
	return l.await(ctx, func(ctx context.Context) error {
		values, err := template.ReadBlocks(ctx, l.reader(env), l.scope.Task, env.Expand, l.runner.host.Templates(l.scope.Alloc.Job))
		if err == nil {
			l.setup.credentials.KeepSecrets(values)
			l.setup.addTo(&l.scope)
		}
		return err
	})
}

// await runs a step that may wait for something outside the node, which a poststop task does only for a while.
func (l *launch) await(ctx context.Context, step func(context.Context) error) error {
	if l.scope.Task.Hook != model.Poststop {
		return step(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, poststopPatience)
	defer cancel()
	err := step(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("a value was still missing after %v, which is as long as a poststop task waits", poststopPatience)
	}
	return err
}

// sensitive lists the values that the task's settings can be made from, and that no event may show.
func sensitive(scope taskenv.Scope) []string {
	tokens := maps.Clone(scope.Tokens)
	delete(tokens, "VAULT_NAMESPACE")
	return slices.AppendSeq(slices.Collect(maps.Values(scope.Secrets)), maps.Values(tokens))
}

// followCredentials replaces a task's tokens as they come due, and has the task told, until its setup is dropped.
func (c changeHandler) followCredentials(t *task, setup *taskSetup) {
	set := setup.credentials
	defer set.Close()
	var waits []model.Wait
	for {
		announced := 0
		changes, err := set.Next(setup.ctx, waits, func(changing credentials.Change) error {
			return c.announce(t, tokenChange(changing), &announced)
		})
		waits = set.Waits()
		lacking, keys := waits, set.SigningKeys()
		c.workers.post(func() {
			t.changesUnderWay -= announced
			if setup.isKept() {
				t.state.SigningKeys = keys
				c.setWaits(t, ofCredentials, lacking)
				c.changed(t, tokenChanges(changes), nil)
			}
		})
		if err != nil {
			return
		}
	}
}

func tokenChange(replaced credentials.Change) change {
	return change{key: replaced.Name, subject: replaced.Name, mode: replaced.Mode, signal: replaced.Signal, delay: replaced.Delay}
}

func tokenChanges(replaced []credentials.Change) (changes []change) {
	for _, one := range replaced {
		changes = append(changes, tokenChange(one))
	}
	return changes
}
