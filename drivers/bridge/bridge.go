// Package bridge gives an alloc that has no container a network namespace of its own, with mapped ports.
//
// Each namespace is joined to the host by a veth pair and a route, and its ports are entries in one nftables
// map. The kernel holds the state: a namespace is a mount, and an address is taken by making the link
// that is named after it. So nothing is lost when the agent restarts, and agents that share a machine need
// not know of each other. Only the ports are also noted in a file, since a firewall's reload erases them.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"caravan/drivers"
	"caravan/internal/bell"
	"caravan/model"
)

// Sandboxer makes network namespaces. It needs root.
type Sandboxer struct {
	dir     string
	mu      sync.Mutex // the tasks of an alloc ask for its namespace at the same time
	created bell.Bell
}

// New returns a sandboxer that mounts its namespaces in dir.
func New(dir string) *Sandboxer { return &Sandboxer{dir: dir, created: bell.New()} }

// CreateSandbox makes the alloc's namespace, or completes and returns the one that it has. A namespace has no
// hostname or resolv.conf, so the spec's do not apply.
func (s *Sandboxer) CreateSandbox(_ context.Context, spec drivers.SandboxSpec) (drivers.Sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sandbox, err := s.create(spec)
	if errors.Is(err, fs.ErrPermission) {
		return drivers.Sandbox{}, fmt.Errorf("network mode %q needs an agent that runs as root: %w", spec.Mode, err)
	} else if err != nil {
		return drivers.Sandbox{}, fmt.Errorf("making the alloc's network: %w", err)
	}
	s.note(spec)
	return sandbox, nil
}

func (s *Sandboxer) create(spec drivers.SandboxSpec) (drivers.Sandbox, error) {
	sandbox := drivers.Sandbox{NetNS: s.path(spec.Alloc)}
	if !isNamespace(sandbox.NetNS) {
		if err := mountNamespace(sandbox.NetNS); err != nil {
			return sandbox, err
		}
	}
	ns, err := openNamespace(sandbox.NetNS)
	if err != nil {
		return sandbox, err
	}
	defer ns.close()
	if err := ns.raiseLoopback(); err != nil || spec.Mode != model.BridgeNetworking {
		return sandbox, err
	}
	link, err := ns.connect()
	if err != nil {
		return sandbox, err
	}
	sandbox.Address = link.address()
	return sandbox, mapPorts(sandbox.Address, spec.Ports)
}

// DestroySandbox removes the alloc's namespace, link and ports, if it has them.
func (s *Sandboxer) DestroySandbox(_ context.Context, alloc model.AllocID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := s.path(alloc)
	if isNamespace(path) {
		if err := dismantle(path); err != nil {
			return fmt.Errorf("removing the alloc's network: %w", err)
		}
	}
	return errors.Join(os.RemoveAll(path+noteSuffix), os.RemoveAll(path))
}

func dismantle(path string) error {
	ns, err := openNamespace(path)
	if err != nil {
		return err
	}
	defer ns.close()
	link, err := ns.uplink()
	if err != nil {
		return err
	}
	if link != nil {
		// The ports go first: once the link has gone, its address may be another alloc's.
		if err := unmapPorts(link.address()); err != nil {
			return err
		}
		if err := link.remove(); err != nil {
			return err
		}
	}
	return unmountNamespace(path)
}

func (s *Sandboxer) path(alloc model.AllocID) string { return filepath.Join(s.dir, string(alloc)) }
