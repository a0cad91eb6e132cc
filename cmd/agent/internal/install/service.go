package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"

	"caravan/systemd"
)

// groupSteps makes the group whose members may use the agent's socket.
func groupSteps() plan {
	if hasGroup() {
		return nil
	}
	return plan{{what: "Add the group " + group, do: command("groupadd", "--system", "--force", group), undo: removeGroup}}
}

func hasGroup() bool {
	_, err := user.LookupGroup(group)
	return err == nil
}

func removeGroup(ctx context.Context) error {
	if !hasGroup() {
		return nil
	}
	return command("groupdel", group)(ctx)
}

func command(program string, args ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(output))
		}
		return nil
	}
}

// control returns a call of systemctl on the unit.
func control(args ...string) func(context.Context) error {
	return func(ctx context.Context) error { return systemd.Control(ctx, append(args, systemd.UnitName)...) }
}

func reloadUnits(ctx context.Context) error { return systemd.Control(ctx, "daemon-reload") }

// serviceSteps gets the unit from the state that it is in to enabled and ready, with a new agent if it is outdated.
// admitted waits until an agent that was not running has found its cluster.
func serviceSteps(unit systemd.State, outdated bool, admitted func(context.Context) error) (steps plan) {
	if !unit.Enabled {
		steps = plan{{what: "Enable " + systemd.UnitName, do: control("enable", "--no-reload"), undo: control("disable", "--no-reload")}}
	}
	switch {
	case !unit.Ready:
		return append(steps, startStep(unit, admitted))
	case outdated:
		return append(steps, step{what: "Restart " + systemd.UnitName + ", which leaves its tasks running", do: restart, undo: stop, resume: restart})
	default:
		return steps
	}
}

func startStep(before systemd.State, admitted func(context.Context) error) step {
	return step{
		what: "Start " + systemd.UnitName, resume: reloadUnits,
		do: func(ctx context.Context) error {
			if err := restart(ctx); err != nil {
				return err
			}
			if err := admitted(ctx); err != nil {
				_ = control("stop")(ctx) // only an agent that has ended is sure to have said why
				return inItsOwnWords(ctx, err)
			}
			return nil
		},
		undo: func(ctx context.Context) error {
			if err := stop(ctx); err != nil || before.Processes {
				return err
			}
			return signalRest(ctx, "TERM") // the plugins that this start has launched
		},
	}
}

// restart returns when a new agent is ready, or with that agent's own words for why it is not.
func restart(ctx context.Context) error {
	if err := reloadUnits(ctx); err != nil {
		return err
	}
	if err := control("restart")(ctx); err != nil {
		return inItsOwnWords(ctx, err)
	}
	return nil
}

func inItsOwnWords(ctx context.Context, err error) error {
	if unit, _ := systemd.Inspect(ctx); unit.Status != "" {
		err = errors.New(unit.Status)
	}
	return fmt.Errorf("%w\n  The agent's log:  journalctl -u %s", err, systemd.UnitName)
}

// stop ends the agent, and keeps an earlier failure from showing in `systemctl --failed`.
func stop(ctx context.Context) error {
	err := control("stop")(ctx)
	_ = control("reset-failed")(ctx) // it refuses a unit that has not failed and is no longer loaded
	return err
}

// signalRest signals the processes that are still in the cgroup of the stopped unit.
func signalRest(ctx context.Context, signal string) error {
	// It fails if there are none, which is no failure.
	err := control("kill", "--signal="+signal)(ctx)
	if unit, inspectErr := systemd.Inspect(ctx); inspectErr != nil || !unit.Processes {
		return inspectErr
	}
	return err
}
