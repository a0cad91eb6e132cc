package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/nftables"

	"caravan/drivers"
	"caravan/drivers/firewall"
	"caravan/model"
)

// noteSuffix ends the name of the file, beside a namespace's mount, that holds its spec.
const noteSuffix = ".json"

// Run puts back the rules and ports that a reload of the firewall has flushed, until ctx ends. It does not touch the
// firewall before there is a namespace that needs it.
func (s *Sandboxer) Run(ctx context.Context, log *slog.Logger) error {
	for len(s.noted()) == 0 {
		select {
		case <-s.created:
		case <-ctx.Done():
			return nil
		}
	}
	failed := func(err error) { log.Error("cannot keep the ports of bridge groups mapped", "error", err) }
	if err := firewall.Keep(ctx, s.restore, failed); err != nil {
		failed(err)
	}
	return nil
}

func (s *Sandboxer) note(spec drivers.SandboxSpec) {
	if spec.Mode != model.BridgeNetworking {
		return
	}
	data, _ := json.Marshal(spec)                                // it has only plain values
	_ = os.WriteFile(s.path(spec.Alloc)+noteSuffix, data, 0o600) // a full disk must not stop a start
	s.created.Ring()
}

// noted returns the specs of the namespaces that have a link to the host.
func (s *Sandboxer) noted() (specs []drivers.SandboxSpec) {
	entries, _ := os.ReadDir(s.dir) // it is made with the first namespace
	for _, entry := range entries {
		alloc, isNote := strings.CutSuffix(entry.Name(), noteSuffix)
		if !isNote || !isNamespace(s.path(model.AllocID(alloc))) { // a reboot leaves the files
			continue
		}
		var spec drivers.SandboxSpec
		if data, err := os.ReadFile(filepath.Join(s.dir, entry.Name())); err == nil && json.Unmarshal(data, &spec) == nil {
			specs = append(specs, spec)
		}
	}
	return specs
}

// restore makes each namespace again that lacks something. It looks for every port, since the first alloc to start
// after a reload brings back the table with only its own.
func (s *Sandboxer) restore() (failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	specs := s.noted()
	if len(specs) == 0 {
		return nil
	}
	entries, _ := new(nftables.Conn).GetSetElements(portMap()) // it fails if the map has gone
	mapped := map[string]bool{}
	for _, entry := range entries {
		mapped[string(entry.Key)] = true
	}
	missing := func(port model.PortBinding) bool { return !mapped[string(endpoint(port.IP, port.Port))] }
	flushed := !firewall.HasRules(portMap().Table, "prerouting")
	for _, spec := range specs {
		if flushed || slices.ContainsFunc(spec.Ports, missing) {
			_, err := s.create(spec)
			failure = errors.Join(failure, err)
		}
	}
	return errors.Join(failure, passFirewall().Ensure())
}
