package isolated

import (
	"sync"

	"caravan/drivers/plugin"
	"caravan/model"
)

// defaultUser runs the tasks that name no user.
const defaultUser = "nobody"

// Descriptor describes the exec driver. A task is not root on its node unless the node's config allows that.
func Descriptor() plugin.Descriptor {
	return plugin.Descriptor{
		Name:         model.Exec,
		Traits:       model.DriverTraits{OwnFiles: true, Mounts: true, DefaultUser: defaultUser},
		CheckConfig:  CheckConfig,
		CheckInGroup: checkInGroup,
		NewSettings:  func() plugin.Settings { return new(Settings) },
		Factory:      plugin.NewFactory(New),
	}
}

// Plugin implements [plugin.Settings]. The plugin starts for the first task.
func (s Settings) Plugin(node plugin.Node) plugin.Config {
	options := Options{Node: node.ID, Settings: s, SystemFolders: node.ChrootEnv, Private: node.Private}
	return plugin.Config{Options: options, Standby: sync.OnceValue(options.Status), Inherited: inherited, Resolves: true}
}
