package render

import (
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// Data returns a copy as the list of all data shows it, without its size.
func Data(v *store.View, inventory *model.Inventory, c *model.Copy) wire.Data {
	node := v.Node(c.Node)
	data := wire.Data{
		ID: c.ID, Namespace: c.Namespace(), Type: c.Storage.Kind, Name: c.Name, Kind: c.Kind.String(), Owned: c.Owned(), PerNode: c.PerNode,
		State: dataState(inventory, c), InCharge: inventory.InCharge(c), Generation: c.Generation, Used: c.Used,
		NodeID: c.Node, NodeName: node.Name, Liveness: wire.Liveness(node.Liveness.String()), Path: c.Path,
		Allocs: Each(c.Holders, func(h model.Holder) model.AllocID { return h.Alloc }),
		Users: Each(c.Users, func(slot model.Slot) wire.DataUser {
			job := v.Job(slot.Job)
			return wire.DataUser{JobID: slot.Job.ID, Name: AllocName(slot), Stopped: job == nil || job.Stopped}
		}),
	}
	if c.Volume != nil {
		data.VolumeID = c.Data
	}
	if c.Storage.Kind == model.StickyDisk && len(data.Users) > 0 {
		data.Name = data.Users[0].Name
	}
	return data
}

// AllocName returns the name of the allocs that fill a slot.
func AllocName(slot model.Slot) string {
	return (&model.Placement{Job: slot.Job, Group: slot.Group, Index: slot.Index}).Name()
}

func dataState(inventory *model.Inventory, c *model.Copy) wire.DataState {
	switch {
	case inventory.Deleting(c):
		return wire.DataDeleting
	case c.Incoming():
		return wire.DataArriving
	case c.State == model.CopyGivenUp:
		return wire.DataGivenUp
	case c.Outranked:
		return wire.DataOutranked
	case !inventory.Usable(c):
		return wire.DataLeftBehind
	case len(c.Holders) > 0:
		return wire.DataInUse
	default:
		return wire.DataUnused
	}
}

// Volume returns the copy that stands for a volume as Nomad's dynamic host volume.
func Volume(v *store.View, c *model.Copy, now time.Time) *nomad.HostVolume {
	stub, spec := VolumeStub(v, c), c.Volume
	var holders []*model.Alloc
	for _, holder := range c.Holders {
		if a := v.Alloc(holder.Alloc); a != nil {
			holders = append(holders, a)
		}
	}
	return &nomad.HostVolume{
		Namespace: stub.Namespace, ID: stub.ID, Name: stub.Name, PluginID: stub.PluginID, NodePool: stub.NodePool, NodeID: stub.NodeID,
		RequestedCapacityMinBytes: spec.MinBytes, RequestedCapacityMaxBytes: spec.MaxBytes, Parameters: spec.Parameters,
		Constraints: Each(spec.Constraints, func(c model.Constraint) *nomad.Constraint {
			return nomad.NewConstraint(c.Left, string(c.Operator), c.Right)
		}),
		RequestedCapabilities: Each(spec.Capabilities, func(c model.VolumeCapability) *nomad.HostVolumeCapability {
			return &nomad.HostVolumeCapability{
				AccessMode: nomad.HostVolumeAccessMode(c.AccessMode), AttachmentMode: nomad.HostVolumeAttachmentMode(c.AttachmentMode),
			}
		}),
		HostPath: c.Path, State: stub.State,
		CreateIndex: stub.CreateIndex, CreateTime: stub.CreateTime, ModifyIndex: stub.ModifyIndex, ModifyTime: stub.ModifyTime,
		Allocations: Each(Allocs(v, holders, now), func(a Alloc) *nomad.AllocationListStub { return a.Stub(true) }),
	}
}

// VolumeStub returns a volume as lists show it.
func VolumeStub(v *store.View, c *model.Copy) *nomad.HostVolumeStub {
	node, state := v.Node(c.Node), nomad.HostVolumeStateReady
	switch {
	case node.Liveness == model.Unreachable || c.State == model.CopyLeftBehind:
		state = nomad.HostVolumeStateUnavailable
	case c.State == model.CopyGivenUp:
		state = nomad.HostVolumeStatePending
	}
	return &nomad.HostVolumeStub{
		Namespace: c.Volume.Namespace, ID: string(c.Data), Name: c.Name, PluginID: model.VolumePlugin,
		NodePool: node.Pool, NodeID: string(c.Node), State: state,
		// A move makes a new copy of the same volume, so the copy's own first index would not do.
		CreateIndex: min(uint64(c.Volume.Created.UnixMicro()), uint64(c.CreateIndex)), CreateTime: nanos(c.Volume.Created),
		ModifyIndex: uint64(c.ModifyIndex), ModifyTime: nanos(time.UnixMicro(int64(c.ModifyIndex))),
	}
}
