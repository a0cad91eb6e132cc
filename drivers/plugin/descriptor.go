package plugin

import (
	"encoding/json"

	"caravan/model"
)

// Descriptor is all that the rest of the program knows about a driver.
type Descriptor struct {
	Name   model.DriverName
	Traits model.DriverTraits
	// CheckConfig judges a task's config block at submit, when its strings may still hold ${...} references.
	CheckConfig func(config json.RawMessage) (warnings []string, err error)
	// CheckInGroup, if set, judges at submit how a config that has passed fits the rest of its task and group.
	CheckInGroup func(task *model.Task, group *model.Group) error
	// NewSettings returns the defaults, as a pointer to a struct that the driver's plugin block is decoded into.
	NewSettings func() Settings
	// Factory makes the driver, in the plugin's process.
	Factory Factory
}

// Settings is a driver's plugin block in the agent's config.
type Settings interface {
	// Validate reports all that is wrong with the settings.
	Validate() error
	// Plugin says how and when to launch the plugin. It leaves Name, Dir and Log to the caller.
	Plugin(node Node) Config
}

// Node is what a driver is told about the node that it runs on.
type Node struct {
	ID      model.NodeID
	CoreMHz int // the node's CPU capacity divided by its cores
	// ChrootEnv is the config's client.chroot_env.
	ChrootEnv map[string]string
	// Private lists the absolute paths of the agent's own files, which no isolated task may see.
	Private []string
}
