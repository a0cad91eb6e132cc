package rawexec

import (
	"sync"

	"caravan/drivers/plugin"
	"caravan/model"
)

// Descriptor describes the raw_exec driver, which isolates nothing.
func Descriptor() plugin.Descriptor {
	return plugin.Descriptor{
		Name:        model.RawExec,
		Traits:      model.DriverTraits{RootOnNode: true},
		CheckConfig: CheckConfig,
		NewSettings: func() plugin.Settings { return new(Settings) },
		Factory:     plugin.NewFactory(New),
	}
}

// Plugin implements [plugin.Settings]. The plugin starts for the first task.
func (s Settings) Plugin(node plugin.Node) plugin.Config {
	options := Options{Node: node.ID, Settings: s}
	return plugin.Config{Options: options, Standby: sync.OnceValue(options.Status), Inherited: s.inherited}
}
