package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"caravan/agent/config"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/model"
	"caravan/storage/datadir"
)

// checkStranded returns an error if the node would leave the cluster with data that work needs. Before a drain that
// has somewhere to move data to, willMove leaves out what that drain takes along.
func checkStranded(ctx context.Context, c *verb.Call, nodeID string, willMove bool) error {
	if c.Bool("leave-data") || c.Bool("delete-data") {
		return nil
	}
	homes, err := c.API.Homes(nodeID).Get(ctx)
	if err != nil {
		return err
	}
	if willMove {
		staying := view.Staying(homes)
		homes = nil
		for _, stay := range staying {
			homes = append(homes, stay.Data)
		}
	}
	if len(homes) == 0 {
		return nil
	}
	return fmt.Errorf("this node would leave the cluster with data, and the work that needs it could run nowhere:%s\n"+
		"  Move it with `agent job move`, or give it up with `agent volume delete`\n"+
		"  Or go on, and keep it on this disk:  sudo agent uninstall -leave-data", listed(homes, view.DataName))
}

// checkPurge returns an error if deleting the data folder would delete data that nobody has asked to delete. It reads
// the disk, since the agent may not run. Before a drain, willMove leaves out what is in use, which that may take along.
func checkPurge(c *verb.Call, cfg *config.Config, willMove bool) error {
	if !c.Bool("purge") || c.Bool("delete-data") {
		return nil
	}
	copies, err := datadir.Dir(filepath.Join(cfg.DataDir, "data")).Load()
	var doomed []*model.Copy
	for _, one := range copies {
		elsewhere := one.State == model.CopyGivenUp || one.State == model.CopyArriving || willMove && len(one.Holders) > 0
		if one.Kind.HasHome() && !elsewhere && (one.Owned() || model.Within(one.Path, cfg.DataDir)) {
			doomed = append(doomed, one)
		}
	}
	if doomed != nil {
		err = errors.Join(err, fmt.Errorf("-purge would delete data that may be nowhere else:%s", listed(doomed, (*model.Copy).String)))
	}
	if err != nil {
		return fmt.Errorf("%w\n  Save it with `agent volume export`, or leave -purge out\n"+
			"  Or delete it too:  sudo agent uninstall -purge -delete-data", err)
	}
	return nil
}

func listed[T any](items []T, describe func(T) string) string {
	var list strings.Builder
	for _, item := range items {
		list.WriteString("\n    " + describe(item))
	}
	return list.String()
}
