package version

import (
	"runtime/debug"
	"testing"
)

func TestFromToolchain(t *testing.T) {
	git := []debug.BuildSetting{{Key: "vcs.revision", Value: "0a1b2c3d4e5f6a7b"}, {Key: "vcs.modified", Value: "true"}}
	for _, c := range []struct {
		module   string
		settings []debug.BuildSetting
		want     Build
	}{
		{"(devel)", nil, Build{}},
		{"v0.0.0-20270101000000-0a1b2c3d4e5f+dirty", git, Build{Commit: "0a1b2c3d4e5f", Modified: true}},
		{"v1.2.3+dirty", git, Build{Version: "v1.2.3", Commit: "0a1b2c3d4e5f", Modified: true}},
	} {
		got := fromToolchain(&debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings})
		if got != c.want {
			t.Errorf("module version %s: got %+v, want %+v", c.module, got, c.want)
		}
	}
}
