package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"
)

// DataKind says what it takes for work to keep its data. The kinds are ordered by how firmly they tie work down.
type DataKind uint8

// The kinds of data. The numbers are part of the format.
const (
	// NoData is what a cache, a socket or a read-only mount amounts to.
	NoData DataKind = iota
	// SharedData is there on every node, but must not have two writers.
	SharedData
	// MovableData is on one node, from which Caravan can carry it to another.
	MovableData
	// FixedData stays on its node. When in doubt, data is fixed.
	FixedData
)

// String returns the kind in a word.
func (k DataKind) String() string {
	return [...]string{"disposable", "shared", "movable", "fixed"}[min(k, FixedData)]
}

// HasHome reports whether work with such data can run only on the node that has it.
func (k DataKind) HasHome() bool { return k >= MovableData }

// MetaData is the key in meta by which a job's author overrules what nodes find out about a group's data.
const MetaData = "caravan_data"

// The values of MetaData.
const (
	MetaDataShared     = "shared"
	MetaDataDisposable = "disposable"
)

// StorageKind is a way for a group to name files that outlive its allocs.
type StorageKind string

// The kinds of storage.
const (
	StickyDisk StorageKind = "sticky disk"
	// NamedVolume is a host_volume of a node's config, or a volume that Caravan made.
	NamedVolume  StorageKind = "volume"
	DockerVolume StorageKind = "Docker volume"
	HostPath     StorageKind = "path"
)

// Storage is one piece of storage, as a job file names it.
type Storage struct {
	Kind StorageKind
	// Name is a volume's name or a path, and may hold ${...} references. A sticky disk has none.
	Name string
}

// String describes the storage, as in `volume "rows"`.
func (s Storage) String() string {
	if s.Name == "" {
		return string(s.Kind)
	}
	return string(s.Kind) + " " + strconv.Quote(s.Name)
}

// StorageUse is a group's use of a piece of storage.
type StorageUse struct {
	Storage
	// Task is the one by whose environment the name is resolved, if any.
	Task     string
	ReadOnly bool
	// Remote is set for a Docker volume that names a network filesystem, or another driver than the local one.
	Remote bool
	// SingleWriter is set if no other alloc may write to it meanwhile.
	SingleWriter bool
}

// StorageOf lists what one index of the group names outside its alloc's folder, and its sticky disk. It is worked
// out from the job each time, and never stored, so that it also holds for jobs that an earlier release stored.
func (g *Group) StorageOf(index int) []StorageUse {
	var uses []StorageUse
	if g.Disk.Sticky {
		uses = append(uses, StorageUse{Storage: Storage{Kind: StickyDisk}})
	}
	for _, v := range g.Volumes {
		uses = append(uses, StorageUse{
			Storage: Storage{NamedVolume, v.SourceOf(index)}, ReadOnly: v.ReadOnly || g.onlyReads(v), SingleWriter: v.SingleWriter,
		})
	}
	for _, task := range g.Tasks {
		uses = append(uses, task.mountedStorage()...)
	}
	return uses
}

// onlyReads reports whether a volume is mounted, and every mount of it is read-only.
func (g *Group) onlyReads(v Volume) (only bool) {
	for _, task := range g.Tasks {
		for _, mount := range task.VolumeMounts {
			if mount.Volume == v.Name && !mount.ReadOnly {
				return false
			}
			only = only || mount.Volume == v.Name
		}
	}
	return only
}

// DeclaredData returns the kind of data that a group's meta, or else its job's, says that it has.
func (j *Job) DeclaredData(g *Group) (kind DataKind, declared bool) {
	switch cmp.Or(g.Meta[MetaData], j.Meta[MetaData]) {
	case MetaDataShared:
		return SharedData, true
	case MetaDataDisposable:
		return NoData, true
	default:
		return FixedData, false
	}
}

// PresumedData returns the kind of a group's data as far as the job tells, until a node has looked.
func (j *Job) PresumedData(g *Group) DataKind {
	kind := NoData
	for _, use := range g.StorageOf(0) {
		switch {
		case use.ReadOnly:
		case use.Remote:
			kind = max(kind, SharedData)
		case !j.Type.Finishes():
			kind = FixedData
		case use.Kind != StickyDisk:
			// Batch work has no home. All that matters is whether a second copy could write to the same files.
			kind = SharedData
		}
	}
	if declared, ok := j.DeclaredData(g); ok && kind != NoData {
		return declared
	}
	return kind
}

// sharesStorage reports whether all indexes of the group name the same storage.
func (g *Group) sharesStorage() bool {
	perIndex := func(use StorageUse) bool { return !use.ReadOnly && strings.Contains(use.Name, "${NOMAD_ALLOC_") }
	first := g.StorageOf(0)
	return slices.Equal(first, g.StorageOf(1)) && !slices.ContainsFunc(first, perIndex)
}

// mounts is the part of a container's config that names storage.
type mounts struct {
	Volumes      oneOrMany[string] `json:"volumes"`
	VolumeDriver string            `json:"volume_driver"`
	Mount        oneOrMany[mount]  `json:"mount"`
	Mounts       oneOrMany[mount]  `json:"mounts"`
}

type mount struct {
	Type          string          `json:"type"`
	Source        string          `json:"source"`
	ReadOnly      json.RawMessage `json:"readonly"` // a boolean, or one in quotes
	VolumeOptions oneOrMany[struct {
		DriverConfig oneOrMany[struct {
			Name    string `json:"name"`
			Options oneOrMany[struct {
				Type string `json:"type"`
			}] `json:"options"`
		}] `json:"driver_config"`
	}] `json:"volume_options"`
}

// oneOrMany is a list that may be written as its only element. A block in a job file can be either.
type oneOrMany[T any] []T

func (l *oneOrMany[T]) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("[")) {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	// The driver has judged the config. An element of another type must not hide the ones after it.
	_ = json.Unmarshal(text, (*[]T)(l))
	return nil
}

// mountedStorage lists the paths and Docker volumes that a task's config mounts.
func (t *Task) mountedStorage() (uses []StorageUse) {
	if !bytes.Contains(t.Config, []byte(`"volumes"`)) && !bytes.Contains(t.Config, []byte(`"mount`)) {
		return nil
	}
	var config mounts
	_ = json.Unmarshal(t.Config, &config) // as above
	add := func(kind StorageKind, name string, readOnly, remote bool) {
		if kind == HostPath {
			name = path.Clean(name)
		}
		if name != "" && (kind != HostPath || MayHoldData(name)) {
			uses = append(uses, StorageUse{Storage: Storage{kind, name}, Task: t.Name, ReadOnly: readOnly, Remote: remote})
		}
	}
	for _, entry := range config.Volumes {
		source, rest, _ := strings.Cut(entry, ":")
		_, options, _ := strings.Cut(rest, ":")
		readOnly := slices.Contains(strings.Split(options, ","), "ro")
		if config.VolumeDriver != "" && !path.IsAbs(source) {
			add(DockerVolume, source, readOnly, config.VolumeDriver != localVolumeDriver)
		} else {
			add(HostPath, source, readOnly, false)
		}
	}
	for _, m := range slices.Concat(config.Mount, config.Mounts) {
		readOnly := strings.Trim(string(m.ReadOnly), `"`) == "true"
		switch m.Type {
		case "bind":
			add(HostPath, m.Source, readOnly, false)
		case "volume", "":
			add(DockerVolume, m.Source, readOnly, m.isRemote())
		}
	}
	return uses
}

const localVolumeDriver = "local"

func (m mount) isRemote() (remote bool) {
	for _, options := range m.VolumeOptions {
		for _, driver := range options.DriverConfig {
			remote = remote || cmp.Or(driver.Name, localVolumeDriver) != localVolumeDriver
			for _, option := range driver.Options {
				remote = remote || IsNetworkFilesystem(option.Type)
			}
		}
	}
	return remote
}

// MayHoldData reports whether a clean path, as a task's config has it, can lead to data outside the alloc's folder.
func MayHoldData(name string) bool {
	if !path.IsAbs(name) && !strings.HasPrefix(name, "${") {
		return Within(name, "../..") // a relative path starts in the task's folder, which is inside the alloc's
	}
	return !slices.ContainsFunc([]string{"/run", "/var/run", "/dev", "/proc", "/sys"}, func(dir string) bool { return Within(name, dir) })
}

// Within reports whether a clean path is a folder, or lies inside it.
func Within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

// IsNetworkFilesystem reports whether a type of filesystem, as mount names it, shows the same files on many machines.
func IsNetworkFilesystem(name string) bool {
	return slices.Contains([]string{
		"nfs", "nfs4", "cifs", "smb3", "smbfs", "ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "afs", "gfs2", "ocfs2",
		"mfs", "moosefs", "lizardfs", "juicefs", "seaweedfs", "sshfs", "s3fs", "gcsfuse", "rclone", "davfs",
	}, strings.TrimPrefix(name, "fuse."))
}
