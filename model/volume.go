package model

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
)

// Rivals lists the other copies of the same data. Each node has its own of a system job's, so that has none.
func (i *Inventory) Rivals(c *Copy) (rivals []*Copy) {
	for _, other := range i.Copies {
		if other.Data == c.Data && other.ID != c.ID && c.hasRivals() {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

// OlderCopy returns the copy that work starts on if a person sends it to a node without the latest, or nil.
func (i *Inventory) OlderCopy(latest *Copy, node NodeID) (older *Copy) {
	for _, c := range i.Rivals(latest) {
		if c.Node == node && c.Owned() && !c.Incoming() && i.Order(c.ID) == nil && (older == nil || c.Generation > older.Generation) {
			older = c
		}
	}
	return older
}

// Namespace returns the namespace of the volume, or else of the job, that a copy belongs to.
func (c *Copy) Namespace() string {
	switch {
	case c.Volume != nil:
		return c.Volume.Namespace
	case len(c.Users) > 0:
		return c.Users[0].Job.Namespace
	default:
		return DefaultNamespace
	}
}

// Volumes returns the one copy that stands for each volume that Caravan made. A volume that has been deleted has none,
// even if an older copy of it was left behind somewhere.
func (i *Inventory) Volumes() (volumes []*Copy) {
	for _, c := range i.Copies {
		awaitsFreshStart := i.Order(c.ID) != nil
		if c.Volume != nil && i.Latest(c) == c && !c.Incoming() && !i.Deleting(c) && (c.State != CopyLeftBehind || awaitsFreshStart) {
			volumes = append(volumes, c)
		}
	}
	return volumes
}

// Volume returns the copy that stands for a volume, or nil.
func (i *Inventory) Volume(id DataID) *Copy {
	for _, c := range i.Volumes() {
		if c.Data == id {
			return c
		}
	}
	return nil
}

// VolumePlugin is the one of Nomad's host volume plugins that Caravan has.
const VolumePlugin = "mkdir"

// VolumeRequest asks for a volume to be made, or for the spec of one to be changed.
type VolumeRequest struct {
	ID   DataID
	Name string
	// Node and Pool, if set, say where a new volume is to be made.
	Node NodeID
	Pool string
	Spec VolumeSpec
}

// FolderSettings are the parameters of the mkdir plugin. An owner of -1 stands for the agent's own.
type FolderSettings struct {
	Mode     fs.FileMode
	UID, GID int
}

// Folder returns what the volume's parameters say about its folder.
func (s *VolumeSpec) Folder() (FolderSettings, error) {
	settings := FolderSettings{Mode: 0o700, UID: -1, GID: -1}
	owners := map[string]*int{"uid": &settings.UID, "gid": &settings.GID}
	for _, name := range slices.Sorted(maps.Keys(s.Parameters)) {
		switch value := s.Parameters[name]; {
		case name == "mode":
			mode, err := strconv.ParseUint(value, 8, 9)
			if err != nil {
				return settings, fmt.Errorf("mode %q is not an octal number up to 0777", value)
			}
			settings.Mode = fs.FileMode(mode)
		case owners[name] != nil:
			id, err := strconv.ParseUint(value, 10, 31)
			if err != nil {
				return settings, fmt.Errorf("%s %q is not the number of a user or group", name, value)
			}
			*owners[name] = int(id)
		default:
			return settings, fmt.Errorf("there is no parameter %q; use mode, uid and gid", name)
		}
	}
	return settings, nil
}

// The access modes of a volume that limit what a group may ask for.
const (
	ReaderOnly   = "single-node-reader-only"
	SingleWriter = "single-node-single-writer"
)

// Allows reports whether one of the volume's capabilities covers what a group asks for. Any of them lets it read.
func (s *VolumeSpec) Allows(wanted Volume) bool {
	return wanted.ReadOnly || len(s.Capabilities) == 0 || slices.ContainsFunc(s.Capabilities, func(c VolumeCapability) bool {
		return c.AccessMode != ReaderOnly && (c.AccessMode != SingleWriter || wanted.SingleWriter)
	})
}
