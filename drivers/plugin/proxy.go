package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"syscall"

	"caravan/drivers"
	"caravan/internal/retry"
	"caravan/model"
)

// callAttempts keeps a call that crashes the plugin from doing so for ever.
const callAttempts = 5

// unreachableError marks a call that got no answer from any plugin.
type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

// resend repeats a call on a new session if the plugin dies under it, which every driver must allow.
func resend[V any](ctx context.Context, h *Host, try func(*session) (V, error)) (value V, err error) {
	for range callAttempts {
		var s *session
		err = ctx.Err()
		if err == nil {
			s, err = h.connect(ctx, true)
		}
		if err != nil {
			break
		}
		value, err = try(s)
		if !errors.Is(err, errLost) {
			return value, err
		}
	}
	if ctx.Err() != nil {
		return value, ctx.Err()
	}
	return value, unreachableError{err}
}

func call[V, A any](ctx context.Context, h *Host, method string, args A) (V, error) {
	return resend(ctx, h, func(s *session) (V, error) { return send[V](ctx, s, method, s.nextCall(), args) })
}

// persist is call for a question that only the plugin can answer, however long it stays away.
func persist[V, A any](ctx context.Context, h *Host, method string, args A) (V, error) {
	pauses := retry.Backoff(firstPause, lastPause)
	for {
		value, err := call[V](ctx, h, method, args)
		if !unreachable(err) || h.shut.Load() {
			return value, err
		}
		if err := retry.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return value, err
		}
	}
}

func act[A any](ctx context.Context, h *Host, method string, args A) error {
	_, err := call[None](ctx, h, method, args)
	return err
}

func unreachable(err error) bool {
	_, ok := errors.AsType[unreachableError](err)
	return ok
}

// Status implements [drivers.Driver]. A plugin that does not start is an unhealthy driver, not an error.
func (h *Host) Status(ctx context.Context, known model.DriverStatus) (model.DriverStatus, error) {
	if h.dormant(ctx) {
		if status := h.dormantStatus(); known.Description != status.Description {
			return status, nil
		}
		select {
		case <-h.wanted:
		case <-ctx.Done():
			return known, ctx.Err()
		}
	}
	failing := model.DriverStatus{Detected: true, Description: "its plugin does not start; see " + h.logPath()}
	if known.Description == failing.Description {
		return persist[model.DriverStatus](ctx, h, "Status", known)
	}
	status, err := call[model.DriverStatus](ctx, h, "Status", known)
	if unreachable(err) {
		return failing, nil
	}
	return status, err
}

// Start implements [drivers.Driver].
func (h *Host) Start(ctx context.Context, spec drivers.TaskSpec, progress func(string)) (drivers.Run, error) {
	sent := false
	started, err := resend(ctx, h, func(s *session) (Started, error) {
		sent = true
		id := s.nextCall()
		defer s.callbacks.attach(id, progress, drivers.Command{})()
		return send[Started](ctx, s, "Start", id, spec)
	})
	// A plugin that died under the call may have begun the run, so only a call that reached none is a refusal.
	if unreachable(err) && !sent {
		return drivers.Run{}, &drivers.StartError{Message: err.Error(), Retry: true}
	} else if err == nil {
		h.fifos.hold(spec.ID, started.FIFOs)
	}
	return started.Run, err
}

// Prepare implements [drivers.Preparer]. If the driver is not one, there is nothing to do.
func (h *Host) Prepare(ctx context.Context, spec drivers.TaskSpec, progress func(string)) error {
	_, err := resend(ctx, h, func(s *session) (None, error) {
		id := s.nextCall()
		defer s.callbacks.attach(id, progress, drivers.Command{})()
		return send[None](ctx, s, "Prepare", id, spec)
	})
	if unreachable(err) {
		return &drivers.StartError{Message: err.Error(), Retry: true}
	}
	return err
}

// Inspect implements [drivers.Driver].
func (h *Host) Inspect(ctx context.Context, id drivers.TaskID) (drivers.Run, error) {
	return call[drivers.Run](ctx, h, "Inspect", id)
}

// Wait implements [drivers.Driver].
func (h *Host) Wait(ctx context.Context, id drivers.TaskID) (drivers.Run, error) {
	run, err := persist[drivers.Run](ctx, h, "Wait", id)
	if err == nil {
		h.fifos.release(id)
	}
	return run, err
}

// Signal implements [drivers.Driver]. If the plugin dies under it, the signal may arrive twice.
func (h *Host) Signal(ctx context.Context, id drivers.TaskID, signal syscall.Signal) error {
	return act(ctx, h, "Signal", SignalArgs{id, signal})
}

// Kill implements [drivers.Driver].
func (h *Host) Kill(ctx context.Context, id drivers.TaskID) error { return act(ctx, h, "Kill", id) }

// Destroy implements [drivers.Driver].
func (h *Host) Destroy(ctx context.Context, id drivers.TaskID) error {
	err := act(ctx, h, "Destroy", id)
	if err == nil {
		h.fifos.release(id)
	}
	return err
}

// Tasks implements [drivers.Driver].
func (h *Host) Tasks(ctx context.Context) ([]drivers.TaskID, error) {
	if h.dormant(ctx) {
		return nil, nil
	}
	return call[[]drivers.TaskID](ctx, h, "Tasks", None{})
}

// Stats implements [drivers.Driver].
func (h *Host) Stats(ctx context.Context, id drivers.TaskID) (drivers.Stats, error) {
	return call[drivers.Stats](ctx, h, "Stats", id)
}

// Exec implements [drivers.Driver]. It is the one call that fails if the plugin dies: it must not run twice.
func (h *Host) Exec(ctx context.Context, id drivers.TaskID, command drivers.Command) (model.Exit, error) {
	s, err := h.connect(ctx, true)
	if err != nil {
		return model.Exit{}, err
	}
	call := s.nextCall()
	defer s.callbacks.attach(call, nil, command)()
	return send[model.Exit](ctx, s, "Exec", call, ExecArgs{id, command.Argv, command.TTY, command.Stdin != nil})
}

// CreateSandbox implements [drivers.Sandboxer]. If the driver is not one, the error is [errors.ErrUnsupported].
func (h *Host) CreateSandbox(ctx context.Context, spec drivers.SandboxSpec) (drivers.Sandbox, error) {
	return call[drivers.Sandbox](ctx, h, "CreateSandbox", spec)
}

// DestroySandbox implements [drivers.Sandboxer].
func (h *Host) DestroySandbox(ctx context.Context, alloc model.AllocID) error {
	return act(ctx, h, "DestroySandbox", alloc)
}

// Garbage implements [drivers.Collector].
func (h *Host) Garbage(ctx context.Context, wanted []json.RawMessage) ([]drivers.Garbage, error) {
	if h.dormant(ctx) {
		return nil, nil
	}
	return call[[]drivers.Garbage](ctx, h, "Garbage", wanted)
}

// Collect implements [drivers.Collector].
func (h *Host) Collect(ctx context.Context, id string) error { return act(ctx, h, "Collect", id) }
