// Package builtin lists the drivers that the program has.
package builtin

import (
	"caravan/drivers/docker"
	"caravan/drivers/isolated"
	"caravan/drivers/plugin"
	"caravan/drivers/rawexec"
	"caravan/model"
)

// Drivers returns every driver's descriptor, in the order of their names.
func Drivers() []plugin.Descriptor {
	return []plugin.Descriptor{docker.Descriptor(), isolated.Descriptor(), rawexec.Descriptor()}
}

// Traits returns the traits of a driver. A newer node may have stored a job with a driver that this program lacks.
// That one counts as root on the node, or a token could get around its limits by sending its request here.
func Traits(name model.DriverName) model.DriverTraits {
	for _, driver := range Drivers() {
		if driver.Name == name {
			return driver.Traits
		}
	}
	return model.DriverTraits{RootOnNode: true}
}
