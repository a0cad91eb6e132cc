package rawexec

import (
	"errors"

	"caravan/drivers/supervisor"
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
	enabled   bool
	deniedEnv []string
	users     supervisor.UserPolicy
}

func (s Settings) compile() (policy, error) {
	users, err := supervisor.ParseUserPolicy(s.DeniedUIDs, s.DeniedGIDs)
	p := policy{enabled: s.enabled(), deniedEnv: s.DeniedEnv, users: users}
	return p, errors.Join(err, checkPatterns("denied_envvars", s.DeniedEnv))
}
