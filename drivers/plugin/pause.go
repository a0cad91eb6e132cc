package plugin

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"caravan/drivers"
	"caravan/internal/retry"
	"caravan/model"
)

// A task must never stay frozen because whoever froze it has died. So a pause is one call, which lasts as long as the
// pause does: an agent that dies ends its connection and with it the call, and the plugin thaws the task. Against its
// own death the plugin keeps an empty file for each frozen task, and the next plugin thaws those.
const frozenDir = "frozen"

// thawPatience bounds one try at thawing a task, as while Docker's engine is away.
const thawPatience = 10 * time.Second

// Pause implements [drivers.Pauser]. It is not sent again if the plugin dies, since the next one thaws the task.
func (h *Host) Pause(ctx context.Context, id drivers.TaskID, frozen func()) error {
	s, err := h.connect(ctx, true)
	if err != nil {
		return err
	}
	call := s.nextCall()
	defer s.callbacks.attach(call, func(string) { frozen() }, drivers.Command{})()
	_, err = send[None](ctx, s, "Pause", call, id)
	return err
}

func (s *service) Pause(r Request[drivers.TaskID], reply *Reply[None]) error {
	return answer(s, r.Call, reply, func(ctx context.Context) (None, error) {
		freezer, ok := s.driver.(drivers.Freezer)
		if !ok {
			return None{}, drivers.ErrCannotFreeze
		}
		if err := s.markFrozen(r.Args); err != nil {
			return None{}, err
		}
		defer s.thaw(freezer, r.Args)
		if err := freezer.Freeze(ctx, r.Args); err != nil {
			return None{}, err
		}
		s.caller(r.Call).progress("frozen")
		<-ctx.Done()
		return None{}, ctx.Err()
	})
}

func (s *server) frozenMark(id drivers.TaskID) string {
	return filepath.Join(s.launchConfig.Dir, frozenDir, string(id.Alloc)+"."+id.Name)
}

// markFrozen fails while an earlier pause has yet to thaw the task, which would end this one unseen.
func (s *server) markFrozen(id drivers.TaskID) error {
	if err := os.MkdirAll(filepath.Dir(s.frozenMark(id)), 0o700); err != nil {
		return err
	}
	mark, err := os.OpenFile(s.frozenMark(id), os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return errors.New("an earlier pause is not over")
	} else if err != nil {
		return err
	}
	return mark.Close()
}

// thaw tries until it has succeeded or the plugin retires, and at least once.
func (s *server) thaw(freezer drivers.Freezer, id drivers.TaskID) {
	for {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.serving), thawPatience)
		err := freezer.Thaw(ctx, id)
		cancel()
		if err == nil || errors.Is(err, drivers.ErrUnknownTask) {
			_ = os.Remove(s.frozenMark(id)) // a mark that stays only has the task thawed again
			return
		}
		if retry.Sleep(s.serving, time.Second) != nil {
			return
		}
	}
}

// thawLeftovers begins to thaw the tasks that an earlier plugin has left frozen.
func (s *server) thawLeftovers() {
	freezer, ok := s.driver.(drivers.Freezer)
	if !ok {
		return
	}
	marks, _ := os.ReadDir(filepath.Join(s.launchConfig.Dir, frozenDir)) // there is none before the first pause
	for _, mark := range marks {
		alloc, name, _ := strings.Cut(mark.Name(), ".")
		go s.thaw(freezer, drivers.TaskID{Alloc: model.AllocID(alloc), Name: name})
	}
}
