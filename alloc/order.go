package alloc

import (
	"slices"

	"caravan/model"
)

// mayStart reports whether the turn of a waiting task has come. The order is: prestart tasks, main tasks,
// poststart tasks and, when all those are dead, poststop tasks.
func mayStart(t *task, all []*task) bool {
	return every(all, func(other *task) bool {
		if other.stage == running && other.kill.reason == killedToStartOver {
			return false
		}
		switch hook := other.spec.Hook; {
		case t.spec.Hook == model.Main && hook == model.Prestart:
			return other.isUp() && other.spec.Sidecar || other.stage == dead
		case t.spec.Hook == model.Poststart && hook == model.Main:
			return other.isUp() || other.stage == dead || other.stage == backingOff && other.state.Run > 0
		case t.spec.Hook == model.Poststop && hook != model.Poststop:
			return other.stage == dead
		default:
			return true
		}
	})
}

// mayStop reports whether the turn of a task has come, among those that are being stopped or restarted. The
// leader goes first and the sidecars last, since they serve the others.
func mayStop(t *task, all []*task) bool {
	rank := func(t *task) int {
		switch {
		case t.spec.Leader:
			return 0
		case t.spec.Sidecar:
			return 2
		default:
			return 1
		}
	}
	return every(all, func(other *task) bool { return other.stage != running || other.isUp() || rank(other) >= rank(t) })
}

// workIsDone reports whether the tasks that the alloc exists for are dead: its leader, or all but the sidecars
// and the poststop tasks.
func workIsDone(all []*task) bool {
	return leaderIsDead(all) || every(all, func(t *task) bool {
		return t.stage == dead || t.spec.Sidecar || t.spec.Hook == model.Poststop
	})
}

func leaderIsDead(all []*task) bool {
	return slices.ContainsFunc(all, func(t *task) bool { return t.spec.Leader && t.stage == dead })
}

func every[T any](all []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(all, func(item T) bool { return !holds(item) })
}
