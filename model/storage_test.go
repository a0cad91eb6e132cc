package model_test

import (
	"fmt"
	"testing"

	"caravan/model"
)

func TestTheStorageThatAContainerNames(t *testing.T) {
	for config, want := range map[string]string{
		`{"volumes":["/srv/db/:/db","local/a:/a","../../../x:/x","/run/s:/s","/b:/b:z,ro"]}`:           `[path "/srv/db" path "../../../x" path "/b" read-only]`,
		`{"volume_driver":"local","volumes":["db:/db"]}`:                                               `[Docker volume "db"]`,
		`{"volume_driver":"pxd","volumes":["db:/db"]}`:                                                 `[Docker volume "db" remote]`,
		`{"mount":[{"type":"tmpfs"},{"target":"/anonymous"},{"source":"db","readonly":"true"}]}`:       `[Docker volume "db" read-only]`,
		`{"mounts":[{"source":"n","volume_options":{"driver_config":[{"options":{"type":"nfs"}}]}}]}`:  `[Docker volume "n" remote]`,
		`{"mount":{"source":"n","volume_options":[{"driver_config":{"options":[{"type":"none"}]}}]}}`:  `[Docker volume "n"]`,
		`{"mount":[{"type":"bind","source":"${meta.dir}","volume_options":7}],"args":["\"volumes\""]}`: `[path "${meta.dir}"]`,
	} {
		group := &model.Group{Tasks: []*model.Task{{Config: []byte(config)}}}
		var got []string
		for _, use := range group.StorageOf(0) {
			got = append(got, use.String()+map[bool]string{true: " read-only"}[use.ReadOnly]+map[bool]string{true: " remote"}[use.Remote])
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", config, got, want)
		}
	}
}
