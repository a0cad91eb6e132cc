package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"

	"caravan/drivers"
	"caravan/model"
)

// strayPrefix starts the garbage ID of a container. Any other is an image's.
const strayPrefix = "container "

// Garbage lists the images that the driver brought and that no container uses and no wanted config names, and the
// containers of this node that belong to no task or sandbox. While the engine is away there is nothing that could be collected.
func (d *Driver) Garbage(ctx context.Context, wanted []json.RawMessage) ([]drivers.Garbage, error) {
	e := d.connection()
	if e == nil {
		return nil, nil
	}
	idle := withoutWanted(d.images.idle(), wanted) // before the listing, in which a start that ends meanwhile then shows
	containers, err := e.ContainerList(ctx, container.ListOptions{All: true})
	if err != nil {
		return nil, fmt.Errorf("listing containers: %w", err)
	}
	var garbage []drivers.Garbage
	inUse := map[string]bool{}
	for _, c := range containers {
		inUse[c.ImageID] = true
		if name, unlock := d.lockStray(c.ID, c.Labels); unlock != nil {
			unlock()
			garbage = append(garbage, drivers.Garbage{
				ID: strayPrefix + c.ID, Description: "stray container " + name,
				Due: time.Unix(c.Created, 0).Add(d.settings.strayGrace),
			})
		}
	}
	for _, b := range idle {
		if d.settings.collectImages && !inUse[b.ID] {
			garbage = append(garbage, drivers.Garbage{
				ID: b.garbageID(), Description: "image " + b.shortName(), Bytes: b.Bytes, Due: b.Used.Add(d.settings.imageDelay),
			})
		}
	}
	return garbage, nil
}

// withoutWanted leaves out the images that some configs name. Of several that have had one name, as latest does, that is
// the one that was brought last.
func withoutWanted(images []broughtImage, wanted []json.RawMessage) (rest []broughtImage) {
	if len(images) == 0 {
		return nil
	}
	names := map[string]bool{}
	for _, config := range wanted {
		var c struct{ Image string }
		_ = json.Unmarshal(config, &c) // a config that names no image keeps none
		if name, err := parseImage(c.Image); err == nil {
			names[name.String()] = true
		}
	}
	for _, b := range slices.Backward(images) {
		if !names[b.Name] {
			rest = append(rest, b)
		}
		delete(names, b.Name)
	}
	return rest
}

// Collect removes one piece of garbage, unless it has come back into use.
func (d *Driver) Collect(ctx context.Context, id string) error {
	e := d.connection()
	if e == nil {
		return d.engineAway()
	}
	stray, ok := strings.CutPrefix(id, strayPrefix)
	if !ok {
		return d.images.collect(ctx, e, id)
	}
	c, err := e.ContainerInspect(ctx, stray)
	if cerrdefs.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	if _, unlock := d.lockStray(c.ID, c.Config.Labels); unlock != nil {
		defer unlock()
		return e.remove(ctx, c.ID)
	}
	return nil
}

// lockStray locks the name of a container if it is a stray of this node's, and otherwise returns a nil unlock.
func (d *Driver) lockStray(id string, labels map[string]string) (name string, unlock func()) {
	if !d.settings.collectStrays || labels[labelNode] != string(d.node) {
		return "", nil
	}
	owner := drivers.TaskID{Alloc: model.AllocID(labels[labelAlloc]), Name: labels[labelTask]}
	name, wanted := containerName(owner), func() bool {
		t, err := d.task(owner)
		return err == nil && t.record().Container == id
	}
	if owner.Name == "" {
		name, wanted = holderName(owner.Alloc), func() bool {
			_, err := os.Stat(d.sandboxMark(owner.Alloc))
			return !os.IsNotExist(err)
		}
	}
	unlock, _ = d.names.try(name)
	if unlock != nil && wanted() {
		unlock()
		return "", nil
	}
	return name, unlock
}

func (b broughtImage) garbageID() string { return b.Name + " " + b.ID }

func (b broughtImage) shortName() string {
	if name, err := parseImage(b.Name); err == nil {
		return reference.FamiliarString(name)
	}
	return b.Name
}

func (m *images) collect(ctx context.Context, e *engine, id string) error {
	name, _, _ := strings.Cut(id, " ")
	unlock, _ := m.turns.try(name)
	if unlock == nil {
		return nil // a start is looking for it
	}
	defer unlock()
	same := func(b broughtImage) bool { return b.garbageID() == id }
	idle := m.idle()
	at := slices.IndexFunc(idle, same)
	if at < 0 {
		return nil
	}
	switch err := removeImage(ctx, e, idle[at]); {
	case cerrdefs.IsConflict(err):
		m.used(idle[at].ID) // by a container, or by an image built on it
		return nil
	case err != nil && !cerrdefs.IsNotFound(err):
		return fmt.Errorf("removing image %s: %w", name, err)
	}
	m.update(func(all []broughtImage) []broughtImage { return slices.DeleteFunc(all, same) })
	return nil
}

// removeImage takes away the name that the driver gave an image, and with its last name the image. One that
// has lost that name to a newer pull goes by its ID, unless someone has given it another.
func removeImage(ctx context.Context, e *engine, b broughtImage) error {
	found, err := e.ImageInspect(ctx, b.ID)
	if err != nil {
		return err
	}
	target := b.Name
	if !slices.Contains(slices.Concat(found.RepoTags, found.RepoDigests), b.shortName()) {
		if len(found.RepoTags) > 0 {
			return nil
		}
		target = b.ID
	}
	_, err = e.ImageRemove(ctx, target, image.RemoveOptions{PruneChildren: true})
	return err
}
