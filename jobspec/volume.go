package jobspec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

func compileVolumes(requests map[string]*api.VolumeRequest, update *model.Update, group place) []model.Volume {
	var volumes []model.Volume
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		in, at := requests[name], group.named("volume", name)
		volumes = append(volumes, model.Volume{
			Name:     name,
			Source:   in.Source,
			ReadOnly: in.ReadOnly || strings.HasSuffix(in.AccessMode, "-reader-only"),
			PerAlloc: in.PerAlloc,
			// Sticky needs nothing more: every index stays with the volume that it has written to.
			SingleWriter: in.AccessMode == string(api.HostVolumeAccessModeSingleNodeSingleWriter),
		})
		if in.Type == "csi" {
			at.refuse(true, "type", "CSI", "use a host volume")
			continue
		}
		oneOf(at, "type", cmp.Or(in.Type, "host"), "host")
		oneOf(at, "attachment_mode", cmp.Or(in.AttachmentMode, "file-system"), "file-system")
		oneOf(at, "access_mode", cmp.Or(in.AccessMode, "single-node-writer"),
			"single-node-reader-only", "single-node-writer", "single-node-single-writer", "single-node-multi-writer",
			"multi-node-reader-only", "multi-node-single-writer", "multi-node-multi-writer")
		at.require("source", in.Source)
		at.refuse(in.MountOptions != nil, "mount_options", "CSI", "a host volume is mounted as it is")
		if in.PerAlloc && update != nil && update.Canary > 0 {
			at.errorf("per_alloc", "cannot be used with canaries, which would share their volumes with the old allocs")
		}
	}
	return volumes
}

func compileMount(in *api.VolumeMount, volumes []model.Volume, at place) model.VolumeMount {
	mount := model.VolumeMount{
		Volume:      valueOf(in.Volume),
		Destination: valueOf(in.Destination),
		ReadOnly:    *in.ReadOnly,
		Propagation: oneOf(at, "propagation_mode", cmp.Or(*in.PropagationMode, api.VolumeMountPropagationPrivate),
			api.VolumeMountPropagationPrivate, api.VolumeMountPropagationHostToTask, api.VolumeMountPropagationBidirectional),
		SELinuxLabel: oneOf(at, "selinux_label", *in.SELinuxLabel, "", "z", "Z"),
	}
	at.require("destination", mount.Destination)
	byName := func(v model.Volume, name string) int { return strings.Compare(v.Name, name) }
	if _, declared := slices.BinarySearchFunc(volumes, mount.Volume, byName); !declared {
		at.errorf("volume", "the group has no volume %q", mount.Volume)
	}
	return mount
}
