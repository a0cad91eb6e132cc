package rawexec

import (
	"errors"
	"fmt"
	"math"

	"caravan/internal/ranges"
)

// Settings is the node's `plugin "raw_exec" { config { ... } }` block. The zero value is the default.
type Settings struct {
	// Enabled is true if left out.
	Enabled *bool `hcl:"enabled,optional"`
	// DeniedEnv names variables that no task gets; * matches any text.
	DeniedEnv []string `hcl:"denied_envvars,optional"`
	// DeniedUIDs and DeniedGIDs are IDs that no task may run with, such as "0,100-999".
	DeniedUIDs string `hcl:"denied_host_uids,optional"`
	DeniedGIDs string `hcl:"denied_host_gids,optional"`
}

// Validate reports all that is wrong with the settings.
func (s Settings) Validate() error {
	_, err := s.compile()
	return err
}

func (s Settings) enabled() bool { return s.Enabled == nil || *s.Enabled }

// policy is the settings in the form that the driver uses.
type policy struct {
	enabled                bool
	deniedEnv              []string
	deniedUIDs, deniedGIDs ranges.List
}

func (s Settings) compile() (policy, error) {
	uids, uidErr := parseIDRanges("denied_host_uids", s.DeniedUIDs)
	gids, gidErr := parseIDRanges("denied_host_gids", s.DeniedGIDs)
	p := policy{enabled: s.enabled(), deniedEnv: s.DeniedEnv, deniedUIDs: uids, deniedGIDs: gids}
	return p, errors.Join(uidErr, gidErr, checkPatterns("denied_envvars", s.DeniedEnv))
}

func parseIDRanges(setting, text string) (ranges.List, error) {
	ids, err := ranges.Parse(text, math.MaxUint32)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return ids, nil
}
