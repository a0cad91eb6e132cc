package docker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"caravan/drivers"
	"caravan/model"
)

// CreateSandbox starts the container that holds an alloc's network namespace, or returns the one that it has.
// A holder that the engine has stopped is started again, in a new namespace.
func (d *Driver) CreateSandbox(ctx context.Context, spec drivers.SandboxSpec) (drivers.Sandbox, error) {
	name := holderName(spec.Alloc)
	unlock, err := d.names.lock(ctx, name)
	if err != nil {
		return drivers.Sandbox{}, err
	}
	defer unlock()
	e, err := d.awaitEngine(ctx)
	if err != nil {
		return drivers.Sandbox{}, err
	}
	if err := os.MkdirAll(d.sandboxMark(spec.Alloc), 0o700); err != nil {
		return drivers.Sandbox{}, err
	}
	ctx, cancel := context.WithTimeout(e.ctx, launchTimeout) // as for a task's container
	defer cancel()
	holder, err := e.own(ctx, name, d.node)
	if err == nil && holder == nil {
		err = d.createHolder(ctx, e, spec)
	}
	if err == nil {
		holder, err = startHolder(ctx, e, name)
	}
	if err != nil {
		return drivers.Sandbox{}, fmt.Errorf("making the alloc's network: %w", err)
	}
	return drivers.Sandbox{NetNS: holder.NetworkSettings.SandboxKey, Container: name, Address: addressOf(holder, false)}, nil
}

func (d *Driver) createHolder(ctx context.Context, e *engine, spec drivers.SandboxSpec) error {
	if err := d.images.obtainHolder(ctx, e); err != nil {
		return err
	}
	config := container.Config{
		Image: holderImage, Entrypoint: []string{"/" + holderProgram}, Hostname: spec.Hostname,
		User: "65534:65534", StopSignal: "SIGKILL",
		Labels: map[string]string{labelNode: string(d.node), labelAlloc: string(spec.Alloc)},
	}
	want := valueOf(spec.DNS)
	host := container.HostConfig{
		NetworkMode: network.NetworkNone, CapDrop: []string{allCapabilities}, LogConfig: container.LogConfig{Type: "none"},
		DNS: want.Servers, DNSSearch: want.Searches, DNSOptions: want.Options,
	}
	if spec.Mode == model.BridgeNetworking {
		host.NetworkMode = network.NetworkBridge
		config.ExposedPorts, host.PortBindings = publish(spec.Ports)
		if len(host.DNS) == 0 {
			host.DNS = e.resolvers
		}
	}
	_, err := e.ContainerCreate(ctx, &config, &host, nil, nil, holderName(spec.Alloc))
	return err
}

// startHolder starts a holder unless it runs, and describes it.
func startHolder(ctx context.Context, e *engine, name string) (*container.InspectResponse, error) {
	if err := e.ContainerStart(ctx, name, container.StartOptions{}); err != nil {
		return nil, fmt.Errorf("starting container %s: %w", name, err)
	}
	holder, err := e.ContainerInspect(ctx, name)
	return &holder, err
}

// DestroySandbox removes the container that holds an alloc's namespace, if it has one.
func (d *Driver) DestroySandbox(ctx context.Context, alloc model.AllocID) error {
	unlock, err := d.names.lock(ctx, holderName(alloc))
	if err != nil {
		return err
	}
	defer unlock()
	// From here on the holder is a stray, and is collected if the rest fails.
	if err := os.RemoveAll(d.sandboxMark(alloc)); err != nil {
		return err
	}
	e, err := d.awaitEngine(ctx)
	if err != nil {
		return err
	}
	holder, err := e.own(ctx, holderName(alloc), d.node)
	if holder == nil {
		return err
	}
	return e.remove(ctx, holder.ID)
}

// sandboxMark returns the path of the empty folder that exists while an alloc's holder is wanted.
func (d *Driver) sandboxMark(alloc model.AllocID) string {
	return filepath.Join(d.dir, "sandboxes", string(alloc))
}
