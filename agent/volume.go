package agent

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"caravan/cluster"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

const (
	createVolumeMethod cluster.Method[model.VolumeRequest, store.Dot]         = cluster.FirstService + 28
	updateVolumeMethod cluster.Method[model.VolumeRequest, store.Dot]         = cluster.FirstService + 29
	measureMethod      cluster.Method[[]model.CopyID, map[model.CopyID]int64] = cluster.FirstService + 30
)

const (
	// volumeTries is how many nodes are asked for a new volume. Only a node itself knows whether it has the room.
	volumeTries = 5
	// measureWithin is how long a node walks files for one request. What it has not reached by then has no size.
	measureWithin = 10 * time.Second
	// deleteWithin is how long an answer waits for a node to carry a deletion out. The order stands in any case.
	deleteWithin = 10 * time.Second
)

func (a *Agent) serveVolumes() {
	createVolumeMethod.Serve(a.cluster, a.createVolumeHere)
	updateVolumeMethod.Serve(a.cluster, a.updateVolumeHere)
	measureMethod.Serve(a.cluster, a.measureHere)
}

// callOrServe has a node answer a method, be that a peer or this one.
func callOrServe[Request, Reply any](ctx context.Context, a *Agent, node model.NodeID,
	method cluster.Method[Request, Reply], serve func(context.Context, Request) (Reply, error), request Request,
) (Reply, error) {
	if node == a.ID() {
		return serve(ctx, request)
	}
	return method.Call(ctx, a.cluster, node, request)
}

// writeData makes a change to this node's data as [Agent.Write] does. The manager takes the store's lock itself.
func (a *Agent) writeData(ctx context.Context, change func() error) (store.Dot, error) {
	err := a.Write(ctx, func(*store.Tx) error { return nil })
	if err == nil {
		err = change()
	}
	if err == nil {
		err = a.cluster.Durable(ctx)
	}
	return a.store.Written(), err
}

func (a *Agent) createVolumeHere(ctx context.Context, request model.VolumeRequest) (store.Dot, error) {
	return a.writeData(ctx, func() error { return a.data.CreateVolume(request) })
}

func (a *Agent) updateVolumeHere(ctx context.Context, request model.VolumeRequest) (store.Dot, error) {
	return a.writeData(ctx, func() error { return a.data.UpdateVolume(request) })
}

// CreateVolume has a node make a volume, and returns its ID once this node knows of it.
func (a *Agent) CreateVolume(ctx context.Context, request model.VolumeRequest) (model.DataID, error) {
	a.cluster.CatchUp(ctx)
	nodes, err := scheduler.NodesForVolume(request, store.Get(a.store, (*store.View).Nodes))
	if err != nil {
		return "", err
	}
	request.ID = model.NewID[model.DataID]()
	var reasons []string
	for _, node := range nodes[:min(len(nodes), volumeTries)] {
		written, err := callOrServe(ctx, a, node.ID, createVolumeMethod, a.createVolumeHere, request)
		if err == nil {
			return request.ID, a.store.Reach(ctx, written)
		}
		// Only a refusal is proof that the node has not made it. After any other error a second node must not be asked.
		if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Kind != model.Conflict {
			return "", model.Unavailable.Errorf("node %s did not confirm the volume %q: %v; see `agent volume status` before you try again",
				node.Name, request.Name, err)
		}
		reasons = append(reasons, node.Name+": "+err.Error())
	}
	return "", model.Conflict.Errorf("no node can take the volume %q; %s", request.Name, strings.Join(reasons, "; "))
}

// UpdateVolume changes the spec of the volume that a request names by its ID.
func (a *Agent) UpdateVolume(ctx context.Context, request model.VolumeRequest) error {
	a.cluster.CatchUp(ctx)
	c := store.Get(a.store, (*store.View).Inventory).Volume(request.ID)
	switch {
	case c == nil || c.Namespace() != request.Spec.Namespace:
		return model.NotFound.Errorf("volume %s not found; leave the ID out to make a new one", request.ID)
	case c.Name != request.Name:
		return model.Invalid.Errorf("the volume is called %q, and cannot be renamed: jobs find their data by that name", c.Name)
	}
	// The request's node and pool are not compared: they said where the volume began, and it may have moved since.
	written, err := callOrServe(ctx, a, c.Home(), updateVolumeMethod, a.updateVolumeHere, request)
	if err != nil {
		return err
	}
	return a.store.Reach(ctx, written)
}

// DeleteData deletes a copy that is not in use, or forgets it if its files are not Caravan's own. It reports whether
// that is done, or is left to a node that has yet to hear of it.
func (a *Agent) DeleteData(ctx context.Context, c *model.Copy) (done bool, err error) {
	if _, err := a.writeData(ctx, func() error { return a.data.OrderDeletion(c.ID) }); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, deleteWithin)
	defer cancel()
	a.store.Until(ctx, func(v *store.View) bool { //nolint:errcheck // The result says how far it has come.
		done = v.Inventory().Copy(c.ID) == nil
		return done || v.Node(c.Node).Liveness == model.Unreachable
	}, store.KindCopy.Topic(), store.KindLiveness.Topic())
	return done, nil
}

// MeasureData asks the nodes of some copies how large they are. It leaves out those of which no answer comes.
func (a *Agent) MeasureData(ctx context.Context, copies []*model.Copy) map[model.CopyID]int64 {
	byNode := map[model.NodeID][]model.CopyID{}
	a.store.Read(func(v *store.View) {
		for _, c := range copies {
			if v.Node(c.Node).Liveness == model.Reachable {
				byNode[c.Node] = append(byNode[c.Node], c.ID)
			}
		}
	})
	ctx, cancel := context.WithTimeout(ctx, 2*measureWithin)
	defer cancel()
	var asking sync.WaitGroup
	var mu sync.Mutex
	sizes := map[model.CopyID]int64{}
	for node, ids := range byNode {
		asking.Go(func() {
			answer, _ := callOrServe(ctx, a, node, measureMethod, a.measureHere, ids)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(sizes, answer)
		})
	}
	asking.Wait()
	return sizes
}

func (a *Agent) measureHere(ctx context.Context, ids []model.CopyID) (map[model.CopyID]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, measureWithin)
	defer cancel()
	sizes := map[model.CopyID]int64{}
	for _, id := range ids {
		if size, known := a.data.Measure(ctx, id); known {
			sizes[id] = size
		}
	}
	return sizes, nil
}
