// Package install has the commands that make this machine a node that systemd runs, and undo that.
//
// Each checks all that it can and makes a list of steps, before it changes anything. The same list is then either
// printed or run.
package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/verb"
	"caravan/systemd"
)

// Where things go on a machine without the package, and the one file that shows that it has it.
const (
	localBinary  = "/usr/local/bin/agent"
	localUnit    = "/etc/systemd/system/" + systemd.UnitName
	packagedUnit = "/usr/lib/systemd/system/" + systemd.UnitName
	group        = "caravan"
)

// self is this program, even if its file has been replaced.
const self = "/proc/self/exe"

// Commands returns the commands.
func Commands() []*cli.Command {
	dryRun := func() cli.Flag { return verb.Bool("dry-run", "check, and print the steps without taking them") }
	return []*cli.Command{
		verb.Verb{
			Name: "install", Summary: "Make this machine a node, as a systemd service",
			Details: "Without -join it founds a cluster. Running it again keeps the config and the key, and with another binary\n" +
				"it is the upgrade, which disturbs no task. If a step fails, those before it are undone.",
			Examples: []string{"install", "install -join 192.0.2.11", "install -join 192.0.2.11 -key-file cluster.key -dry-run"},
			Flags: []cli.Flag{
				verb.Strings("join", "join the cluster of the node at this HOST or HOST:PORT"),
				&cli.StringFlag{Name: "key-file", TakesFile: true, Usage: "read the cluster key from this file, or - for the standard input, and not from a prompt"},
				verb.String("bind", "the address of this machine at which peers reach it"),
				dryRun(),
			},
			Run: install,
		}.Command(),
		verb.Verb{
			Name: "uninstall", Summary: "Drain this node, take it out of the cluster and remove the service",
			Details:  "The data folder, config, key and binary stay, so that `agent install` brings the same node back.",
			Examples: []string{"uninstall", "uninstall -purge -yes"},
			Flags: []cli.Flag{
				&cli.DurationFlag{Name: "deadline", Value: 5 * time.Minute, Usage: "stop what has not moved after this long (default 5m)"},
				verb.Bool("force", "for an agent that does not run: kill its tasks, and do not tell the cluster"),
				verb.Bool("purge", "also delete the data folder, config, key, group and binary"),
				verb.Bool("leave-data", "leave the cluster even with data that work needs; it stays on this disk"),
				verb.Bool("delete-data", "with -purge, delete the volumes and sticky disks that could not be moved"),
				verb.Yes(), dryRun(),
			},
			Exclusive: [][]string{{"deadline", "force"}, {"leave-data", "delete-data"}},
			Run:       uninstall,
		}.Command(),
	}
}

// inspect returns how the unit stands, or why this process cannot manage it.
func inspect(ctx context.Context, c *verb.Call) (systemd.State, error) {
	switch {
	case os.Geteuid() != 0:
		return systemd.State{}, fmt.Errorf("only root can %s the service\n  Run:  sudo %s %[1]s", c.Name, os.Args[0])
	case !systemd.Booted():
		return systemd.State{}, fmt.Errorf("systemd does not run this machine, so there is no service to %s\n"+
			"  Have its own service manager run:  agent start -config FILE", c.Name)
	}
	return systemd.Inspect(ctx)
}

func install(ctx context.Context, c *verb.Call) error {
	unit, err := inspect(ctx, c)
	if err != nil {
		return err
	}
	binary, program, err := placeProgram(unit)
	if err != nil {
		return err
	}
	node, err := settle(ctx, c)
	if err != nil {
		return err
	}
	outdated := len(program) > 0 || node.fresh() || !runs(unit.PID, binary)
	status, err := connect(c, node.config)
	if err != nil {
		return err
	}
	admitted := func(ctx context.Context) error { return awaitAdmission(ctx, status) }
	routing, advice := resolvedSteps(ctx, node.config)
	c.Out.Printf("%s", advice)
	steps := slices.Concat(groupSteps(), program, node.steps(), routing, serviceSteps(unit, outdated, admitted))
	if len(steps) == 0 {
		c.Out.Printf("This version is installed and running already.\n")
	}
	if err := steps.carryOut(ctx, c); err != nil || c.Bool("dry-run") {
		return err
	}
	return welcome(ctx, c, status, node.config, !unit.Enabled)
}

// placeProgram returns where the agent is to be run from, and the steps that put it and its unit in place.
func placeProgram(unit systemd.State) (binary string, steps plan, err error) {
	program, err := os.ReadFile(self)
	if err != nil {
		return "", nil, err
	}
	local, err := readIfThere(localBinary)
	if err != nil {
		return "", nil, err
	}
	if exists(packagedUnit) {
		if packaged, _ := os.ReadFile(systemd.PackagedBinary); !bytes.Equal(packaged, program) {
			return "", nil, fmt.Errorf("this machine has Caravan's package, which holds another binary\n"+
				"  Upgrade the package, or run:  sudo %s install", systemd.PackagedBinary)
		}
		return systemd.PackagedBinary, yieldToPackage(unit, isCaravan(local)), nil
	}
	if local != nil && !isCaravan(local) {
		return "", nil, fmt.Errorf("%s is another program\n  Move it away, and run this again", localBinary)
	}
	return localBinary, slices.Concat(
		folder(filepath.Dir(localBinary), 0o755),
		file(localBinary, program, 0o755),
		file(localUnit, []byte(systemd.Unit(localBinary)), 0o644),
	), nil
}

// yieldToPackage removes what an install of the bare binary has left. It would hide the package's files, and with
// them its upgrades.
func yieldToPackage(unit systemd.State, hasBinary bool) plan {
	steps := removal(localUnit)
	if len(steps) > 0 && unit.Enabled {
		relink := control("reenable", "--no-reload")
		steps = append(steps, step{what: "Enable the package's " + systemd.UnitName, do: relink, resume: relink})
	}
	if hasBinary {
		steps = append(steps, removal(localBinary)...)
	}
	return steps
}

// isCaravan reports whether a program is some version of this one, by the build information that Go puts in it.
func isCaravan(program []byte) bool {
	return bytes.Contains(program, []byte("path\tcaravan/cmd/agent\n"))
}

// runs reports whether a process was started from the file that is now at a path.
func runs(pid int, path string) bool {
	running, runningErr := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	installed, installedErr := os.Stat(path)
	return runningErr == nil && installedErr == nil && os.SameFile(running, installed)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readIfThere returns nil for a file that does not exist.
func readIfThere(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
