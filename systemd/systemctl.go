package systemd

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Booted reports whether systemd runs this machine, as sd_booted(3) does.
func Booted() bool {
	info, err := os.Lstat("/run/systemd/system")
	return err == nil && info.IsDir()
}

// Control runs systemctl, and waits for the jobs that it queues.
func Control(ctx context.Context, args ...string) error {
	_, err := systemctl(ctx, args...)
	return err
}

func systemctl(ctx context.Context, args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "systemctl", args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("systemctl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return strings.TrimSpace(string(output)), err
}

// ShuttingDown reports whether the machine is going off or rebooting. A service gets the same signal for that as
// for a restart, and nothing else tells them apart.
func ShuttingDown(ctx context.Context) (bool, error) {
	state, err := systemctl(ctx, "show", "--property=SystemState", "--value")
	return state == "stopping", err
}

// State is how the agent's unit stands. The zero value is that of a unit that does not exist.
type State struct {
	// Enabled is set if the unit starts at boot.
	Enabled bool
	// Ready is set while the agent runs and has said that it is ready.
	Ready bool
	// PID is the agent's process, or zero.
	PID int
	// Processes is set while the unit has a cgroup, which plugins and tasks keep after the agent has ended.
	Processes bool
	// Status is the last line that the agent gave to [Service.Status].
	Status string
}

// Inspect returns the state of the agent's unit.
func Inspect(ctx context.Context) (State, error) {
	output, err := systemctl(ctx, "show", "--property=UnitFileState,ActiveState,MainPID,ControlGroup,StatusText", UnitName)
	properties := map[string]string{}
	for line := range strings.SplitSeq(output, "\n") {
		name, value, _ := strings.Cut(line, "=")
		properties[name] = value
	}
	pid, _ := strconv.Atoi(properties["MainPID"])
	return State{
		Enabled: properties["UnitFileState"] == "enabled",
		Ready:   properties["ActiveState"] == "active" || properties["ActiveState"] == "reloading",
		PID:     pid, Processes: properties["ControlGroup"] != "", Status: properties["StatusText"],
	}, err
}
