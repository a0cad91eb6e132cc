package jobspec

import (
	"cmp"
	"maps"
	"path"
	"reflect"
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
		})
		if in.Type == "csi" {
			at.refuse(true, "type", "CSI", "use a host volume")
			continue
		}
		oneOf(at, "type", cmp.Or(in.Type, "host"), "host")
		oneOf(at, "attachment_mode", cmp.Or(in.AttachmentMode, "file-system"), "file-system")
		at.require("source", in.Source)
		at.refuse(in.MountOptions != nil, "mount_options", "CSI", "a host volume is mounted as it is")
		at.refuse(in.Sticky, "sticky", "a dynamic host volume", "pin the group to its node with a constraint")
		at.moot(in.AccessMode != "" && !strings.HasSuffix(in.AccessMode, "-reader-only"),
			"access_mode", "any number of allocs may use a host volume")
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

// isExclusive reports whether two copies of a group could write to the same data. In doubt, they could.
func isExclusive(group *model.Group, tasks []*api.Task) bool {
	return group.Disk.Sticky ||
		slices.ContainsFunc(group.Volumes, func(v model.Volume) bool { return !v.ReadOnly }) ||
		slices.ContainsFunc(tasks, func(t *api.Task) bool { return t.Driver == string(model.Docker) && writesOutside(t.Config) })
}

// writesOutside reports whether a Docker config has a writable mount from outside the alloc.
func writesOutside(config map[string]any) bool {
	named := config["volume_driver"] != nil
	for _, entry := range listOf(config["volumes"]) {
		text, _ := entry.(string)
		source, rest, _ := strings.Cut(text, ":")
		_, options, _ := strings.Cut(rest, ":")
		if (named || isOutside(source)) && !slices.Contains(strings.Split(options, ","), "ro") {
			return true
		}
	}
	for _, entry := range slices.Concat(listOf(config["mount"]), listOf(config["mounts"])) {
		mount, _ := entry.(map[string]any)
		source, _ := mount["source"].(string)
		readOnly := mount["readonly"] == true || mount["readonly"] == "true"
		if source != "" && !readOnly && (mount["type"] != "bind" || isOutside(source)) {
			return true
		}
	}
	return false
}

func isOutside(source string) bool {
	return path.IsAbs(source) || strings.HasPrefix(source, "${") || !staysInAlloc("", source)
}

// listOf returns the elements of a free-form list. Any other value stands for a list of one.
func listOf(value any) []any {
	v := reflect.ValueOf(value)
	switch v.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.Slice:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = v.Index(i).Interface()
		}
		return list
	default:
		return []any{value}
	}
}
