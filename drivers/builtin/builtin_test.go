package builtin

import (
	"testing"

	"caravan/drivers/plugin"
)

func TestEveryDescriptorIsWhole(t *testing.T) {
	for _, driver := range Drivers() {
		settings := driver.NewSettings()
		if err := settings.Validate(); err != nil {
			t.Errorf("%s refuses its own defaults: %v", driver.Name, err)
		}
		if driver.Factory == nil || settings.Plugin(plugin.Node{}).Options == nil {
			t.Errorf("%s cannot be launched", driver.Name)
		}
		if _, err := driver.CheckConfig([]byte(`{"no_such_setting": 1}`)); err == nil {
			t.Errorf("%s accepts a setting that it does not have", driver.Name)
		}
		if Traits(driver.Name) != driver.Traits {
			t.Errorf("two drivers are named %s", driver.Name)
		}
	}
}

func TestAnUnknownDriverIsNotTrusted(t *testing.T) {
	if !Traits("from-a-later-release").RootOnNode {
		t.Fatal("any deploy token could run it")
	}
}
