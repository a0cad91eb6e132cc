package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"caravan/drivers"
	"caravan/internal/bell"
	"caravan/internal/retry"
	"caravan/model"
)

const (
	defaultLinger = time.Minute
	// connectAttempts covers a plugin that must retire first, or dies as it is dialled.
	connectAttempts = 4
	// Between these bounds grows the pause while a plugin keeps failing.
	firstPause = 10 * time.Millisecond
	lastPause  = 10 * time.Second
)

// Config describes one driver's plugin.
type Config struct {
	Name model.DriverName
	// Dir is the plugin's own folder in the data folder.
	Dir string
	// Options reaches the driver's constructor, through JSON. A change of it replaces the plugin.
	Options any
	// Await, if set, makes the launch lazy: it blocks until the driver may be of use. Until it returns or a
	// call needs the plugin, no process is started, and the driver is undetected, with no tasks or garbage.
	// If there is nothing to wait for, it returns nil even though its context has ended.
	Await func(ctx context.Context) error
	// Standby, if set instead, makes the launch lazy for a driver that is always of use: no process is started until
	// a call needs one, or an earlier one has left something in the driver's folder. It gives the status meanwhile.
	Standby func() model.DriverStatus
	// Inherited, if set, returns the variables that the driver adds to those that a task is given.
	Inherited func(task *model.Task) []string
	// Resolves is set if the driver is a [Resolver].
	Resolves bool
	// Linger is how long a plugin with no tasks waits for an agent. Zero means a minute.
	Linger time.Duration
	Log    *slog.Logger
}

// Host is a driver that runs in a plugin. It has all the optional methods, whether or not the driver
// does. Calls ride out the death of the plugin, and work with or without Run.
type Host struct {
	config Config
	fifos  fifos

	wanted chan struct{} // closed once the plugin is to be kept running
	want   func()
	shut   atomic.Bool

	dialling chan struct{} // a lock that a context can give up on
	session  atomic.Pointer[session]
	greeted  bell.Bell // rung for each new session
}

// NewHost returns a host, which starts nothing until it is run or called.
func NewHost(config Config) *Host {
	config.Linger = cmp.Or(config.Linger, defaultLinger)
	config.Log = cmp.Or(config.Log, slog.Default()).With("driver", config.Name)
	h := &Host{config: config, wanted: make(chan struct{}), dialling: make(chan struct{}, 1), greeted: bell.New()}
	h.fifos.held = map[drivers.TaskID][]int{}
	h.want = sync.OnceFunc(func() { close(h.wanted) })
	if config.Await == nil && config.Standby == nil {
		h.want()
	}
	return h
}

// Inherited implements [drivers.Inheritor].
func (h *Host) Inherited(task *model.Task) []string {
	if h.config.Inherited == nil {
		return nil
	}
	return h.config.Inherited(task)
}

// Run keeps a plugin running until ctx ends, and then leaves it and its tasks as they are.
func (h *Host) Run(ctx context.Context) error {
	defer h.disconnect()
	h.awaitUse(ctx)
	pauses := retry.Backoff(firstPause, lastPause)
	for ctx.Err() == nil && !h.shut.Load() {
		began := time.Now()
		s, err := h.connect(ctx, true)
		if err == nil {
			select {
			case <-s.conn.closed:
				err = errLost
			case <-ctx.Done():
			}
		}
		if ctx.Err() == nil && !h.shut.Load() {
			h.config.Log.Warn("restarting a driver's plugin", "error", err)
		}
		if time.Since(began) > time.Second {
			pauses.Reset() // it had been working, so its successor starts at once
		} else if retry.Sleep(ctx, pauses.NextBackOff()) != nil {
			break
		}
	}
	<-ctx.Done()
	return nil
}

// connect returns the session with the plugin. A plugin of another version is always replaced; where there
// is none, one is launched only if launch is set.
func (h *Host) connect(ctx context.Context, launch bool) (*session, error) {
	if s := h.session.Load(); s.alive() {
		return s, nil
	}
	if launch {
		h.want() // even if this launch fails, so that the status says so
	}
	select {
	case h.dialling <- struct{}{}:
		defer func() { <-h.dialling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s := h.session.Load(); s.alive() {
		return s, nil
	}
	if h.shut.Load() {
		return nil, fmt.Errorf("the %s driver has been shut down", h.config.Name)
	}
	s, err := h.reach(ctx, launch)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("the %s plugin does not start; see %s: %w",
			h.config.Name, h.logPath(), err))
	}
	for id, paths := range s.welcome.FIFOs {
		h.fifos.hold(id, paths)
	}
	s.welcome.FIFOs = nil
	h.session.Store(s)
	h.greeted.Ring()
	h.want()
	return s, nil
}

func (h *Host) reach(ctx context.Context, launch bool) (s *session, err error) {
	o, err := h.config.launchConfig()
	if err != nil {
		return nil, err
	}
	for attempt := range connectAttempts {
		if err := retry.Sleep(ctx, time.Duration(attempt*attempt)*time.Millisecond); err != nil {
			return nil, err
		}
		s, err = o.dial(ctx)
		if errors.Is(err, errAbsent) {
			if !launch {
				break
			}
			err = o.launch()
			if err == nil {
				s, err = o.dial(ctx)
			}
		}
		if err == nil {
			break
		}
		launch = true
	}
	if launch && errors.Is(err, errAbsent) {
		err = errors.New("it exited at once")
	}
	return s, err
}

func (h *Host) logPath() string { return filepath.Join(h.config.Dir, logFile) }

func (h *Host) disconnect() {
	if s := h.session.Load(); s != nil {
		s.conn.Close()
	}
	h.fifos.releaseAll()
}
