package jobspec

import (
	"cmp"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

// CompileVolume validates the spec of a dynamic host volume, and fills in its defaults. The error is a [Problems].
func CompileVolume(in *api.HostVolume, namespace string) (request model.VolumeRequest, warnings Problems, err error) {
	found := &findings{}
	at := found.root()
	if in == nil {
		at.errorf("", "there is no volume")
		return request, nil, found.errors
	}
	checkName(at, "name", in.Name)
	if plugin := cmp.Or(in.PluginID, model.VolumePlugin); plugin != model.VolumePlugin {
		at.errorf("plugin_id", "there is no plugin %q; Caravan has only %q", plugin, model.VolumePlugin)
	}
	if in.HostPath != "" && in.ID == "" {
		at.errorf("host_path", "cannot be chosen; for a folder of your own, declare a host_volume in the node's config")
	}
	spec := model.VolumeSpec{
		Namespace: namespace, Parameters: in.Parameters,
		MinBytes: atLeast(at, "capacity_min", in.RequestedCapacityMinBytes, 0),
		MaxBytes: atLeast(at, "capacity_max", in.RequestedCapacityMaxBytes, 0),
	}
	if spec.MaxBytes > 0 && spec.MaxBytes < spec.MinBytes {
		at.errorf("capacity_max", "must be at least capacity_min")
	}
	at.moot(spec.MaxBytes > 0, "capacity_max", "a volume is a folder, and can grow until its disk is full")
	if _, err := spec.Folder(); err != nil {
		at.errorf("parameters", "%v", err)
	}
	if len(in.Constraints)+len(in.RequestedCapabilities) > maxRules {
		at.errorf("", "there are over %d constraints and capabilities", maxRules)
	}
	for i, capability := range in.RequestedCapabilities {
		spec.Capabilities = append(spec.Capabilities, compileCapability(valueOf(capability), at.nth("capability", i)))
	}
	if len(spec.Capabilities) == 0 {
		spec.Capabilities = append(spec.Capabilities, compileCapability(api.HostVolumeCapability{}, at))
	}
	for i, written := range in.Constraints {
		source, at := valueOf(written), at.nth("constraint", i)
		source.Operand = cmp.Or(source.Operand, "=")
		if operator := model.Operator(source.Operand); operator == model.DistinctHosts || operator == model.DistinctProperty {
			at.errorf("operator", "%s cannot be used for a volume; those of one name are always on distinct nodes", operator)
		} else if constraint, applies := compileConstraint(&source, jobLevel, at); applies {
			spec.Constraints = append(spec.Constraints, constraint)
		}
	}
	if found.errors != nil {
		return request, found.warnings, found.errors
	}
	return model.VolumeRequest{
		ID: model.DataID(in.ID), Name: in.Name, Node: model.NodeID(in.NodeID), Pool: in.NodePool, Spec: spec,
	}, found.warnings, nil
}

func compileCapability(in api.HostVolumeCapability, at place) model.VolumeCapability {
	return model.VolumeCapability{
		AccessMode: string(oneOf(at, "access_mode", string(cmp.Or(in.AccessMode, api.HostVolumeAccessModeSingleNodeWriter)),
			api.HostVolumeAccessModeSingleNodeWriter, api.HostVolumeAccessModeSingleNodeSingleWriter,
			api.HostVolumeAccessModeSingleNodeMultiWriter, api.HostVolumeAccessModeSingleNodeReader)),
		AttachmentMode: string(oneOf(at, "attachment_mode", string(cmp.Or(in.AttachmentMode, api.HostVolumeAttachmentModeFilesystem)),
			api.HostVolumeAttachmentModeFilesystem)),
	}
}
