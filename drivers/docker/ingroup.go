package docker

import (
	"errors"
	"slices"

	"caravan/drivers"
	"caravan/model"
)

// CheckInGroup finds where a task's config contradicts its resources or its group's network. It plans those parts
// of the container as a node would, with stand-ins for what the node grants.
func CheckInGroup(task *model.Task, group *model.Group) error {
	p := &plan{config: &Config{}}
	if err := drivers.DecodeUnresolvedConfig(task.Config, p.config); err != nil {
		return err
	}
	p.config.Ports = slices.DeleteFunc(p.config.Ports, drivers.HasReference)
	p.spec.ID.Name, p.spec.CoreIDs = task.Name, make([]int, min(task.Resources.Cores, 1))
	for _, port := range group.Network.Ports {
		p.spec.Ports = append(p.spec.Ports, model.PortBinding{Label: port.Label, Task: port.Task})
	}
	if group.Network.Mode != model.HostNetworking {
		p.spec.Sandbox = &drivers.Sandbox{Container: "stand-in"}
	}
	const coreMHz = 1000
	return errors.Join(p.setCPU(coreMHz), p.setNetwork())
}
