package agent

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	"caravan/agent/config"
	"caravan/drivers"
	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
	"caravan/version"
)

// self keeps what the node says about itself: its record and its health.
type self struct {
	store *store.Store
	parts Parts
	// leaving is set once the operator has had this node forget itself.
	leaving atomic.Bool

	mu     sync.Mutex // taken before the store's lock
	node   model.Node // without the drivers' attributes
	health *model.NodeHealth
}

func newSelf(s *store.Store, parts Parts) *self {
	me := &self{store: s, parts: parts, health: &model.NodeHealth{Node: parts.ID}, node: model.Node{
		ID: parts.ID, PeerAddr: parts.PeerAddr, Version: version.Current().Version,
		MovesData: true, Phase: model.Serving, BootID: parts.BootID, Started: parts.Now().Round(0),
	}}
	if parts.Gossip != nil {
		me.node.GossipAddr = parts.Gossip.Addr()
	}
	// The drivers are taken to be as they were until they say otherwise, so that a restart moves nothing.
	if before := store.Get(s, func(v *store.View) *model.NodeState { return v.Node(parts.ID) }); before != nil {
		me.node.Drivers = maps.Clone(before.Drivers)
		maps.DeleteFunc(me.node.Drivers, func(name model.DriverName, _ model.DriverStatus) bool { return parts.Drivers[name] == nil })
	}
	return me
}

// describe brings the node's record into line with the machine and a configuration.
func (s *self) describe(cfg *config.Config) (err error) {
	s.edit(func(node *model.Node) {
		next, client := *node, cfg.Client
		next.Name, next.Datacenter, next.Pool, next.Class, next.Meta = cfg.Name, cfg.Datacenter, client.NodePool, client.NodeClass, client.Meta
		next.Reserved = model.Resources{CPU: client.Reserved.CPU, MemoryMB: client.Reserved.MemoryMB, DiskMB: client.Reserved.DiskMB}
		next.Schema, next.HasVault = model.CurrentSchema, cfg.Vault.Enabled
		next.ReservedPorts = client.Reserved.Ports.Value()
		next.DynamicPorts = model.PortRange{Min: int(client.MinDynamicPort), Max: int(client.MaxDynamicPort)}
		if err = s.parts.Describe(cfg, &next); err == nil {
			*node = next
		}
	})
	return err
}

// edit changes the node's record. Its maps must be replaced, not changed.
func (s *self) edit(change func(*model.Node)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.node)
	if s.node.Name != "" {
		s.store.Write(s.assert)
	}
}

func (s *self) setHealth(health *model.NodeHealth) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health = health
	s.store.Write(s.assert)
}

// assert writes whichever of the node's records the store has otherwise.
func (s *self) assert(tx *store.Tx) {
	node, health := s.node, *s.health
	node.Attributes = maps.Clone(node.Attributes)
	for name, status := range node.Drivers {
		if status.Detected {
			maps.Copy(node.Attributes, status.Attributes)
			node.Attributes["driver."+string(name)] = "1"
		}
	}
	stored := tx.Node(node.ID)
	if stored != nil {
		node.Stamp, health.Stamp = stored.Stamp, stored.Health.Stamp
	}
	if stored == nil || !reflect.DeepEqual(&node, stored.Node) {
		tx.Put(&node)
	}
	if stored == nil || !reflect.DeepEqual(&health, stored.Health) {
		tx.Put(&health)
	}
	if control := *tx.Node(node.ID).Control; control.Forgotten && !s.leaving.Load() {
		// The operator vouched that this node was gone, and it is not.
		control.Forgotten = false
		tx.PutAsked(&control)
	}
}

// run sets the records right whenever a peer brings back what an earlier run wrote, or has forgotten the node.
func (s *self) run(ctx context.Context) error {
	contradicted := bell.New()
	defer s.store.Watch(func(_ *store.View, change store.Change) {
		if change.Node == s.parts.ID && !change.Own {
			contradicted.Ring()
		}
	}, store.KindNode.Topic(), store.KindHealth.Topic(), store.KindControl.Topic())()
	for {
		s.edit(func(*model.Node) {})
		select {
		case <-contradicted:
		case <-ctx.Done():
			return nil
		}
	}
}

// watchDriver keeps a driver's status in the node's record.
func (a *Agent) watchDriver(ctx context.Context, name model.DriverName, driver drivers.Driver) error {
	// No driver has this status, so the first answer comes at once.
	status := model.DriverStatus{Description: "unknown"}
	for {
		var err error
		if status, err = driver.Status(ctx, status); err != nil {
			return err
		}
		a.self.edit(func(node *model.Node) {
			statuses := map[model.DriverName]model.DriverStatus{}
			maps.Copy(statuses, node.Drivers)
			statuses[name], node.Drivers = status, statuses
		})
		a.factsChanged()
		if status.Healthy {
			a.admission.DriverChanged()
		}
	}
}
