// Package version says which build of Caravan this is.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// A release sets these with -ldflags "-X caravan/version.number=1.2.3 -X caravan/version.commit=abc1234".
var number, commit string

// development is the version of a build that nothing names: one made outside git, or by go run.
const development = "0.2.0-dev"

// Build identifies a binary.
type Build struct {
	Version  string // a semantic version, without the "v"
	Commit   string // empty if the build did not record one
	Modified bool   // the work tree had changes that were not committed
}

// Current returns the build of the running binary.
func Current() Build {
	var recorded Build
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = fromToolchain(info)
	}
	return Build{
		Version:  strings.TrimPrefix(cmp.Or(number, recorded.Version, development), "v"),
		Commit:   cmp.Or(commit, recorded.Commit, fromArchive(archived)),
		Modified: recorded.Modified,
	}
}

func fromToolchain(info *debug.BuildInfo) Build {
	var b Build
	// Without a tag the toolchain makes up v0.0.0-TIME-COMMIT, which would say no more than Commit does.
	if v := info.Main.Version; v != "(devel)" && !strings.HasPrefix(v, "v0.0.0-") {
		b.Version = strings.TrimSuffix(v, "+dirty")
	}
	for _, s := range info.Settings {
		switch s.Key {
		case "vcs.revision":
			b.Commit = s.Value[:min(len(s.Value), 12)]
		case "vcs.modified":
			b.Modified = s.Value == "true"
		}
	}
	return b
}

// String returns the version with its commit, such as "1.2.3 (commit 0a1b2c3d4e5f)".
func (b Build) String() string {
	text := b.Version + " (commit " + cmp.Or(b.Commit, "unknown")
	if b.Modified {
		text += ", modified"
	}
	return text + ")"
}
