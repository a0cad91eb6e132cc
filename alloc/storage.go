package alloc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"caravan/alloc/taskenv"
	"caravan/drivers"
	"caravan/model"
)

// ResolvedStorage is a piece of storage, with its name as it is on this node.
type ResolvedStorage struct {
	model.StorageUse
	Resolved string
}

// StorageRequest asks for all the storage of an alloc.
type StorageRequest struct {
	Alloc   *model.Alloc
	Storage []ResolvedStorage
	// Again is set if the alloc has been given its storage since the machine booted, and may have tasks that use it.
	Again bool
	// Waiting is told what the request waits for, whenever that changes. It is nil if the request must not wait.
	Waiting func(reason string, transfer *model.Transfer)
}

// OpenedStorage is an alloc's storage, ready for its tasks.
type OpenedStorage struct {
	Report model.DataReport
	// Volumes has the folder of each volume, by its source.
	Volumes map[string]model.HostVolume
}

// NoDataError says that an alloc cannot have its data on this node, which is no fault of its tasks.
type NoDataError struct{ Reason string }

func (e *NoDataError) Error() string { return e.Reason }

// ResolveStorage returns the storage that an alloc names, with its references resolved as its tasks will see them.
func (n *Node) ResolveStorage(a *model.Alloc) (storage []ResolvedStorage) {
	for _, use := range a.GroupSpec().StorageOf(a.Index) {
		name := use.Name
		if task := a.GroupSpec().Task(use.Task); task != nil {
			scope := n.scopeOf(a, task)
			name = taskenv.New(scope).Expand(name)
			switch {
			case use.Kind != model.HostPath:
			case !model.MayHoldData(filepath.Clean(name)):
				continue
			case !filepath.IsAbs(name):
				name = filepath.Join(scope.AllocDir, task.Name, name)
			default:
				name = filepath.Clean(name)
			}
		}
		storage = append(storage, ResolvedStorage{use, name})
	}
	return storage
}

// storage is what the tasks of an alloc share of its storage. It is nil if the group names none.
type storage struct {
	*state

	// turn is held by the launch that is opening it, and guards opened.
	turn   chan struct{}
	opened bool
}

func newStorage(s *state) *storage {
	if a := s.alloc; len(a.GroupSpec().StorageOf(a.Index)) == 0 {
		return nil
	}
	return &storage{state: s, turn: make(chan struct{}, 1)}
}

// open readies the alloc's storage. That is done before every start of a task, and not only the first: a disk
// may have been unmounted since, and a database that then restarted would begin empty in the folder underneath.
func (s *storage) open(ctx context.Context, a *model.Alloc, mayWait bool) (volumes map[string]model.HostVolume, err error) {
	if s == nil {
		return nil, nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	request := StorageRequest{Alloc: a, Storage: s.node.ResolveStorage(a), Again: s.opened}
	if mayWait {
		request.Waiting = func(reason string, transfer *model.Transfer) {
			s.workers.post(func() { s.reportWait(reason, transfer) })
		}
	}
	opened, err := s.host.OpenStorage(ctx, request)
	s.opened = s.opened || err == nil
	s.workers.post(func() { s.reportOpened(opened.Report, err) })
	return opened.Volumes, err
}

func (s *storage) reportWait(reason string, transfer *model.Transfer) {
	if reason != s.report.Waiting {
		for _, t := range s.tasks {
			if t.stage == starting {
				s.addEvent(t, EventTaskSetup, "Waiting for its data: %s", reason)
			}
		}
	}
	s.report.Waiting, s.report.Transfer = reason, transfer
}

func (s *storage) reportOpened(data model.DataReport, err error) {
	if s.report.Waiting != "" {
		s.judgedSince = s.now // a long copy must not use up the healthy_deadline
	}
	s.report.Waiting, s.report.Transfer = "", nil
	if noData, ok := errors.AsType[*NoDataError](err); ok && s.report.Cause == "" {
		s.report.Waiting = noData.Reason
		s.end(model.CauseNoData)
	} else if err == nil {
		s.report.Data = &data
	}
}

// resume takes up the storage of tasks that were running when the agent started.
func (s *storage) resume() {
	if s == nil || !slices.ContainsFunc(s.tasks, func(t *task) bool { return t.stage == running }) {
		return
	}
	s.opened = true
	if a := s.alloc; s.report.Data == nil {
		s.workers.spawn(func(ctx context.Context) {
			opened, err := s.host.OpenStorage(ctx, StorageRequest{
				Alloc: a, Storage: s.node.ResolveStorage(a), Again: true, Waiting: func(string, *model.Transfer) {},
			})
			if err == nil {
				s.workers.post(func() { s.report.Data = cmp.Or(s.report.Data, &opened.Report) })
			}
		})
	}
}

func mountsOf(scope taskenv.Scope, env taskenv.Env, opened map[string]model.HostVolume) ([]drivers.Mount, error) {
	var mounts []drivers.Mount
	volumes := scope.Alloc.GroupSpec().Volumes
	for _, mount := range scope.Task.VolumeMounts {
		name := env.Expand(mount.Volume)
		at := slices.IndexFunc(volumes, func(v model.Volume) bool { return v.Name == name })
		if at < 0 {
			return nil, fmt.Errorf("the task mounts the volume %q, which its group does not declare", name)
		}
		host := opened[volumes[at].SourceOf(scope.Alloc.Index)]
		mounts = append(mounts, drivers.Mount{
			HostPath:     host.Path,
			TaskPath:     env.Expand(mount.Destination),
			ReadOnly:     mount.ReadOnly || volumes[at].ReadOnly || host.ReadOnly,
			Propagation:  mount.Propagation,
			SELinuxLabel: mount.SELinuxLabel,
		})
	}
	return mounts, nil
}
