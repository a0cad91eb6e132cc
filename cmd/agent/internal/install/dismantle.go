package install

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"caravan/agent"
	"caravan/agent/config"
	"caravan/drivers/bridge"
	"caravan/systemd"
)

// dismantleSteps removes the service, and all that runs because of it.
func dismantleSteps(cfg *config.Config) plan {
	return plan{
		{what: "Stop " + systemd.UnitName, do: stop},
		{what: "End the plugins and any task that is left", do: func(ctx context.Context) error {
			// Where tasks have no cgroups of their own, the unit's still has the processes that got away from them.
			return errors.Join(discard(ctx, *cfg), signalRest(ctx, "KILL"))
		}},
		{what: "Remove the firewall rules of bridge networks", do: func(context.Context) error { return bridge.RemoveRules() }},
		{what: "Remove the service", do: func(ctx context.Context) error {
			return errors.Join(control("disable", "--no-reload")(ctx), removeIfThere(localUnit), reloadUnits(ctx))
		}},
	}
}

// hasNode reports whether an agent has ever run in a folder.
func hasNode(dataDir string) bool { return exists(filepath.Join(dataDir, "node-id")) }

// discard opens the node without running it, and has its drivers destroy what they hold.
func discard(ctx context.Context, cfg config.Config) error {
	if !hasNode(cfg.DataDir) {
		return nil
	}
	// The addresses, ports and volumes in the config may be the very reason why the agent does not run.
	cfg.BindAddr, cfg.AdvertiseAddr, cfg.Ports, cfg.Client = "127.0.0.1", "", &config.Ports{}, config.Default().Client
	node, err := agent.Open(&cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return errors.Join(node.Discard(ctx), node.Close())
}

// purgeSteps deletes what an uninstall otherwise keeps.
func purgeSteps(cfg *config.Config) (steps plan) {
	deletion := func(path string, remove func(string) error) {
		if exists(path) {
			steps = append(steps, step{what: "Delete " + path, do: func(context.Context) error { return remove(path) }})
		}
	}
	if hasNode(cfg.DataDir) {
		deletion(cfg.DataDir, removeData)
	}
	if configDir := filepath.Dir(config.DefaultPath); filepath.Dir(cfg.Cluster.KeyFile) != configDir {
		deletion(cfg.Cluster.KeyFile, os.Remove)
	}
	deletion(filepath.Dir(config.DefaultPath), os.RemoveAll)
	if program, _ := os.ReadFile(localBinary); isCaravan(program) {
		deletion(localBinary, os.Remove)
	}
	if hasGroup() {
		steps = append(steps, step{what: "Delete the group " + group, do: removeGroup})
	}
	return steps
}

// removeData deletes a data folder. One that is a mount point, or a link to a folder, is left empty.
func removeData(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	if err == nil {
		_ = syscall.Rmdir(dir)
	}
	return err
}
