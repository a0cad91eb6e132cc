package supervisor

import (
	"context"

	"caravan/drivers"
	"caravan/drivers/process"
)

// Freeze implements [drivers.Freezer]. It uses signals, which work with either version of cgroups and with none.
func (s *Supervisor) Freeze(ctx context.Context, id drivers.TaskID) error {
	r, err := s.latest(ctx, id)
	if err != nil || !r.running() {
		return err
	}
	return process.StopAll(ctx, r.processes)
}

// Thaw implements [drivers.Freezer].
func (s *Supervisor) Thaw(ctx context.Context, id drivers.TaskID) error {
	r, err := s.latest(ctx, id)
	if err != nil || !r.running() {
		return err
	}
	return process.ContinueAll(r.processes)
}

func (r *run) processes() ([]int, error) {
	if r.cgroup != nil {
		return r.cgroup.Members()
	}
	return r.memberPIDs()
}
