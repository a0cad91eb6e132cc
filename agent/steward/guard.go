package steward

import (
	"fmt"
	"runtime/debug"

	"caravan/model"
)

// guard keeps one bad job from stopping the node, and then in turn every node that took it over.
func (s *Steward) guard(key model.JobKey, work func()) (err error) {
	defer func() {
		fault := recover()
		if fault == nil {
			s.crashed.Delete(key)
			return
		}
		_, known := s.crashed.Swap(key, true)
		if !known {
			s.Log.Error("set a job aside: purge it, and report this fault", "job", key, "fault", fault, "stack", string(debug.Stack()))
		}
		err = fmt.Errorf("job %s cannot be processed: %v", key, fault)
	}()
	work()
	return nil
}

// Crashed lists the jobs that cannot be reconciled, because trying to panics.
func (s *Steward) Crashed() (keys []model.JobKey) {
	for key := range s.crashed.Range {
		keys = append(keys, key.(model.JobKey))
	}
	return keys
}
