package docker

import (
	"context"

	"caravan/drivers/plugin"
	"caravan/model"
)

// Descriptor describes the Docker driver. A container is not root on its node unless the node's config allows that.
func Descriptor() plugin.Descriptor {
	return plugin.Descriptor{
		Name:         model.Docker,
		Traits:       model.DriverTraits{OwnFiles: true, OwnUsers: true, OwnNetwork: true, Mounts: true},
		CheckConfig:  CheckConfig,
		CheckInGroup: CheckInGroup,
		NewSettings:  func() plugin.Settings { return new(NodeConfig) },
		Factory:      plugin.NewFactory(New),
	}
}

// Plugin implements [plugin.Settings]. The plugin starts when the engine's socket appears.
func (n NodeConfig) Plugin(node plugin.Node) plugin.Config {
	return plugin.Config{
		Options:  Options{Node: node.ID, Config: n, CoreMHz: node.CoreMHz},
		Resolves: true,
		Await:    func(ctx context.Context) error { return AwaitEngine(ctx, n) },
	}
}
