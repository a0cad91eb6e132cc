package steward

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"caravan/model"
)

// guard keeps one bad job from stopping the node, and then in turn every node that took it over.
func (s *Steward) guard(key model.JobKey, work func()) (err error) {
	defer func() {
		fault := recover()
		if fault == nil {
			s.absolve(key)
			return
		}
		s.crashMu.Lock()
		defer s.crashMu.Unlock()
		if !s.crashed[key] {
			s.Log.Error("set a job aside: purge it, and report this fault", "job", key, "fault", fault, "stack", string(debug.Stack()))
		}
		s.crashed[key] = true
		err = fmt.Errorf("job %s cannot be processed: %v", key, fault)
	}()
	work()
	return nil
}

func (s *Steward) absolve(key model.JobKey) {
	s.crashMu.Lock()
	defer s.crashMu.Unlock()
	delete(s.crashed, key)
}

// Crashed lists the jobs that cannot be reconciled, because trying to panics.
func (s *Steward) Crashed() []model.JobKey {
	s.crashMu.Lock()
	defer s.crashMu.Unlock()
	return slices.Collect(maps.Keys(s.crashed))
}
