package api

import (
	"cmp"
	"fmt"
	"slices"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/hashicorp/nomad/api/contexts"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/jobspec"
	"caravan/model"
	"caravan/store"
)

// volumeHandlers serve Nomad's API for dynamic host volumes.
type volumeHandlers struct{ *backend }

func dataTopics() []store.Topic {
	return topicsOf(store.KindCopy, store.KindDataOrder, store.KindNode, store.KindControl, store.KindLiveness)
}

// withVolume is the scope of a write whose body holds a volume.
func withVolume(c *call.Call) (string, error) {
	body, err := call.Decode[struct{ Volume struct{ Namespace string } }](c)
	if err != nil {
		return "", err
	}
	return namedOr(c, body.Volume.Namespace)
}

// findVolume returns the copy that stands for the volume which the path names.
func (b *backend) findVolume(c *call.Call) (*model.Copy, error) {
	return lookUpNow(b, c, "volume", dataTopics(), func(v *store.View) *model.Copy { return v.Inventory().Volume(model.DataID(c.ID)) })
}

func (h volumeHandlers) listVolumes(c *call.Call) error {
	switch kind := c.Text("type"); kind {
	case "host":
	case "", "csi":
		// Nomad's CLI asks for both kinds unless it is told which.
		c.SetIndex(h.index())
		return c.Reply([]nomad.CSIVolumeListStub{})
	default:
		return model.Invalid.Errorf("there is no type of volume %q; use host", kind)
	}
	stubs, err := call.Query(c, h.store, dataTopics(), func(v *store.View) []*nomad.HostVolumeStub {
		return render.Each(v.Inventory().Volumes(), func(volume *model.Copy) *nomad.HostVolumeStub { return render.VolumeStub(v, volume) })
	})
	if err != nil {
		return err
	}
	stubs = slices.DeleteFunc(stubs, func(stub *nomad.HostVolumeStub) bool {
		return !c.Covers(stub.Namespace) || cmp.Or(c.Text("node_id"), stub.NodeID) != stub.NodeID ||
			c.Text("node_pool") != nomad.NodePoolAll && cmp.Or(c.Text("node_pool"), stub.NodePool) != stub.NodePool
	})
	return call.ReplyPage(c, stubs, func(stub *nomad.HostVolumeStub) call.Key {
		if !c.HasPrefix(stub.ID) && c.HasPrefix(stub.Name) {
			return call.Key{Namespace: stub.Namespace, ID: stub.Name + " " + stub.ID} // a prefix is that of an ID or of a name
		}
		return call.Key{Namespace: stub.Namespace, ID: stub.ID}
	})
}

func (h volumeHandlers) gatherVolume(id model.DataID) func(*store.View) *nomad.HostVolume {
	return func(v *store.View) *nomad.HostVolume {
		if volume := v.Inventory().Volume(id); volume != nil {
			return render.Volume(v, volume, h.agent.Now())
		}
		return nil
	}
}

func (h volumeHandlers) readVolume(c *call.Call) error {
	volume, err := lookUp(h.backend, c, "volume", append(dataTopics(), allocTopics()...), h.gatherVolume(model.DataID(c.ID)))
	if err != nil {
		return err
	}
	return c.Reply(volume)
}

func (h volumeHandlers) createVolume(c *call.Call) error {
	body, err := call.Decode[nomad.HostVolumeCreateRequest](c)
	if err != nil {
		return err
	}
	request, warnings, err := jobspec.CompileVolume(body.Volume, c.Namespace())
	if err != nil {
		return err
	}
	if request.ID != "" {
		err = h.agent.UpdateVolume(c.Context(), request)
	} else {
		request.ID, err = h.agent.CreateVolume(c.Context(), request)
	}
	if err != nil {
		return err
	}
	volume, err := lookUpNow(h.backend, c, "volume", dataTopics(), h.gatherVolume(request.ID))
	if err != nil {
		return err
	}
	for _, other := range store.Get(h.store, (*store.View).Inventory).Volumes() {
		if body.Volume.ID == "" && other.Data != request.ID && other.IsVolume(volume.Namespace, volume.Name) {
			warnings = append(warnings, jobspec.Problem{Message: fmt.Sprintf(
				"node %s has another volume of this name, with data of its own; a job that has used neither gets either", h.nodeName(other.Node))})
			break
		}
	}
	return h.written(c, nomad.HostVolumeCreateResponse{Volume: volume, Warnings: warnings.String()})
}

func searchableVolumes(c *call.Call, v *store.View) (found []candidate) {
	for _, volume := range v.Inventory().Volumes() {
		if namespace, id := volume.Namespace(), string(volume.Data); c.Covers(namespace) {
			found = append(found, candidate{context: contexts.HostVolumes, id: id, name: volume.Name, scope: []string{namespace, id}})
		}
	}
	return found
}
