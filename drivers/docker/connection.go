package docker

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"caravan/drivers"
	"caravan/internal/retry"
	"caravan/model"
)

const (
	// enginePatience is how long a call waits for an engine that is away, or that is slow to greet.
	enginePatience = time.Minute
	// No event tells when a socket that exists starts to answer, so it is tried again, ever less often.
	firstRedial, slowestRedial = 50 * time.Millisecond, 15 * time.Second
)

// Run keeps the driver connected to the engine, whenever there is one, until ctx ends. Containers go on.
func (d *Driver) Run(ctx context.Context) error {
	defer d.writes.close()
	d.resumeResolver()
	defer func() {
		tasks, _ := d.Tasks(ctx) // it never fails
		d.stopResolver(len(tasks) == 0)
	}()
	pauses := retry.Backoff(firstRedial, slowestRedial)
	for {
		began := time.Now()
		err := d.serve(ctx)
		if ctx.Err() != nil {
			return nil
		}
		d.setConnection(nil, model.DriverStatus{
			Detected:    d.detected(),
			Description: fmt.Sprintf("Docker does not answer at %s: %v", d.settings.Endpoint, err),
		})
		if time.Since(began) > slowestRedial {
			pauses.Reset()
		}
		if retry.Sleep(ctx, pauses.NextBackOff()) != nil {
			return nil
		}
		if socketMissing(d.settings.Endpoint) {
			pauses.Reset()
			if err := AwaitEngine(ctx, d.settings.NodeConfig); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}

// serve connects to the engine, and watches the tasks through it until the connection breaks.
func (d *Driver) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e, err := dial(ctx, d.settings)
	if err != nil {
		return err
	}
	messages, broken := e.Events(ctx, events.ListOptions{
		Since: e.info.SystemTime, // the engine answers before it has subscribed us
		Filters: filters.NewArgs(
			filters.Arg("type", string(events.ContainerEventType)),
			filters.Arg("label", labelNode+"="+string(d.node)),
			filters.Arg("event", string(events.ActionDie)),
			filters.Arg("event", string(events.ActionOOM)),
			filters.Arg("event", string(events.ActionDestroy)),
		),
	})
	status := e.status(d.settings)
	if err := d.offerResolver(e); err != nil {
		status.Description += fmt.Sprintf(", but service names do not resolve in containers: %v", err)
	}
	d.setConnection(e, status)
	for {
		select {
		case message := <-messages:
			d.dispatch(message)
		case err := <-broken:
			d.mu.Lock()
			d.engine = nil
			d.mu.Unlock()
			cancel()
			e.watchers.Wait()
			return err
		}
	}
}

func (d *Driver) dispatch(message events.Message) {
	labels := message.Actor.Attributes
	t, err := d.task(drivers.TaskID{Alloc: model.AllocID(labels[labelAlloc]), Name: labels[labelTask]})
	if err == nil && t.record().Container == message.Actor.ID {
		t.notify(message.Action)
	}
}

// setConnection publishes a new connection, with a watcher for each task, or the loss of one.
func (d *Driver) setConnection(e *engine, status model.DriverStatus) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.engine, d.status = e, status
	close(d.changed)
	d.changed = make(chan struct{})
	for _, t := range d.tasks {
		d.watchLocked(t)
	}
}

// Status returns the driver's status as soon as it differs from the given one.
func (d *Driver) Status(ctx context.Context, known model.DriverStatus) (model.DriverStatus, error) {
	var status model.DriverStatus
	err := d.await(ctx, func() bool {
		status = d.status
		return status.Description != "" && !reflect.DeepEqual(status, known)
	})
	return status, err
}

// awaitEngine returns the connection, and rides out a restart of the engine.
func (d *Driver) awaitEngine(ctx context.Context) (*engine, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, enginePatience, d.engineAway())
	defer cancel()
	var e *engine
	err := d.await(ctx, func() bool {
		e = d.engine
		return e != nil
	})
	return e, err
}

// await calls ready under the lock, at once and after each change of the connection, until it is true.
func (d *Driver) await(ctx context.Context, ready func() bool) error {
	for {
		d.mu.Lock()
		ok, changed := ready(), d.changed
		d.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (d *Driver) connection() *engine {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.engine
}

// detected reports whether there are signs of an engine on this node, though it does not answer.
func (d *Driver) detected() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.status.Detected || len(d.tasks) > 0 || !socketMissing(d.settings.Endpoint)
}

func (d *Driver) engineAway() error {
	return model.Unavailable.Errorf("Docker does not answer at %s: check that the engine is running", d.settings.Endpoint)
}
