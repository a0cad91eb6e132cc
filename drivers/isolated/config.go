package isolated

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"caravan/drivers"
	"caravan/model"
)

// taskConfig is a task's config block.
type taskConfig struct {
	Command string        `json:"command"`
	Args    []string      `json:"args"`
	WorkDir string        `json:"work_dir"`
	PIDMode namespaceMode `json:"pid_mode"`
	IPCMode namespaceMode `json:"ipc_mode"`
	CapAdd  []string      `json:"cap_add"`
	CapDrop []string      `json:"cap_drop"`
}

// CheckConfig validates a task's config block, whose strings may still hold ${...} references.
func CheckConfig(config json.RawMessage) (warnings []string, err error) {
	var c taskConfig
	err = drivers.DecodeUnresolvedConfig(config, &c)
	forgetReference(&c.WorkDir)
	forgetReference(&c.PIDMode)
	forgetReference(&c.IPCMode)
	c.CapAdd = slices.DeleteFunc(c.CapAdd, drivers.HasReference)
	c.CapDrop = slices.DeleteFunc(c.CapDrop, drivers.HasReference)
	return nil, errors.Join(err, c.check())
}

func forgetReference[T ~string](setting *T) {
	if drivers.HasReference(string(*setting)) {
		*setting = ""
	}
}

func (c *taskConfig) check() error {
	_, addErr := parseCapabilities("config.cap_add", c.CapAdd)
	_, dropErr := parseCapabilities("config.cap_drop", c.CapDrop)
	return errors.Join(drivers.CheckCommand(c.Command, c.WorkDir), addErr, dropErr,
		c.PIDMode.check("config.pid_mode"), c.IPCMode.check("config.ipc_mode"))
}

// checkInGroup refuses at submit the mounts that no node would make.
func checkInGroup(task *model.Task, _ *model.Group) (err error) {
	for _, mount := range task.VolumeMounts {
		err = errors.Join(err, checkMount(mount.Destination, mount.Propagation))
	}
	return err
}

func checkMount(destination, propagation string) error {
	if path := filepath.Join("/", destination); path == "/" || model.Within(path, "/proc") {
		return fmt.Errorf("a volume cannot be mounted at %q: choose another destination", destination)
	}
	if propagation == "bidirectional" {
		return errors.New(`an exec task leaves no mount on the host, so propagation_mode cannot be "bidirectional": use "host-to-task"`)
	}
	return nil
}
