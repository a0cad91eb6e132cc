package alloc

import (
	"context"
	"net"
	"sync"

	"caravan/alloc/credentials"
	"caravan/alloc/taskenv"
	"caravan/alloc/template"
	"caravan/model"
)

// taskSetup is what was prepared for a task and needs looking after while the task lives. It lasts across restarts.
// A plain task has none, and the methods accept nil.
type taskSetup struct {
	credentials *credentials.Set // nil if the task has none
	templates   *template.Set    // nil if the task has none
	listener    net.Listener     // nil if the task has no identity
	// firstScripts are to run once the task has started.
	firstScripts []model.Script

	// ctx is set once workers look after the setup. They close it when ctx ends.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func (s *taskSetup) isKept() bool { return s != nil && s.ctx != nil && s.ctx.Err() == nil }

// env returns the variables that the templates define.
func (s *taskSetup) env() map[string]string {
	if s == nil || s.templates == nil {
		return nil
	}
	return s.templates.Env()
}

// addTo puts the task's present tokens, and the values of its secret blocks, in a scope.
func (s *taskSetup) addTo(scope *taskenv.Scope) {
	if s != nil && s.credentials != nil {
		scope.Tokens, scope.Secrets = s.credentials.Env(), s.credentials.Secrets()
	}
}

// drop has the setup's workers close it.
func (s *taskSetup) drop() {
	if s.isKept() {
		s.cancel()
	}
}

// awaitClosed waits for the workers of a setup that has been dropped.
func (s *taskSetup) awaitClosed() {
	if s != nil {
		s.workers.Wait()
	}
}

// discard closes a setup that no worker has looked after, and leaves any other alone.
func (s *taskSetup) discard() {
	if s == nil || s.ctx != nil {
		return
	}
	if s.templates != nil {
		s.templates.Close()
	}
	if s.credentials != nil {
		s.credentials.Close()
	}
	if s.listener != nil {
		s.listener.Close()
	}
}
