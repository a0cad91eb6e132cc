package supervisor

import (
	"context"
	"time"

	"caravan/drivers"
)

// Stats implements [drivers.Driver]. Without a cgroup it adds up the task's processes.
func (s *Supervisor) Stats(ctx context.Context, id drivers.TaskID) (drivers.Stats, error) {
	r, err := s.latest(ctx, id)
	switch {
	case err != nil:
		return drivers.Stats{}, err
	case !r.running():
		return drivers.Stats{}, errEnded
	case r.cgroup != nil:
		return r.cgroup.Usage()
	}
	members, err := r.members()
	stats := drivers.Stats{Time: time.Now()}
	for _, member := range members {
		stats.UserCPU += member.UserCPU
		stats.SystemCPU += member.SystemCPU
		stats.RSS += member.RSS
	}
	stats.Memory = stats.RSS
	return stats, err
}
