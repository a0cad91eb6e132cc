package isolated

import (
	"errors"
	"fmt"

	"caravan/drivers/supervisor"
)

// Settings is the node's `plugin "exec" { config { ... } }` block. The zero value is the default.
type Settings struct {
	// Enabled is true if left out.
	Enabled *bool `hcl:"enabled,optional"`
	// AllowRoot lets a task have user or group 0, and the capabilities that amount to that.
	AllowRoot bool `hcl:"allow_root,optional"`
	// AllowHostNamespaces lets a task ask for the host's processes or IPC objects.
	AllowHostNamespaces bool `hcl:"allow_host_namespaces,optional"`
	// AllowCaps is the most that a task may have. If left out it is [usualCapabilities].
	AllowCaps      *[]string     `hcl:"allow_caps,optional"`
	DefaultPIDMode namespaceMode `hcl:"default_pid_mode,optional"`
	DefaultIPCMode namespaceMode `hcl:"default_ipc_mode,optional"`
	// DeniedUIDs and DeniedGIDs are IDs that no task may run with, such as "0,100-999".
	DeniedUIDs string `hcl:"denied_host_uids,optional"`
	DeniedGIDs string `hcl:"denied_host_gids,optional"`
	// NoPivotRoot is known only so that it can be refused by name.
	NoPivotRoot bool `hcl:"no_pivot_root,optional"`
}

// Validate reports all that is wrong with the settings.
func (s Settings) Validate() error {
	_, err := s.compile()
	return err
}

// policy is the settings in the form that the driver uses.
type policy struct {
	Settings
	users        supervisor.UserPolicy
	capabilities capabilitySet
}

func (s Settings) compile() (policy, error) {
	p := policy{Settings: s, capabilities: usualCapabilities}
	var usersErr, capsErr, pivotErr error
	p.users, usersErr = supervisor.ParseUserPolicy(s.DeniedUIDs, s.DeniedGIDs)
	if s.AllowCaps != nil {
		p.capabilities, capsErr = parseCapabilities("allow_caps", *s.AllowCaps)
	}
	if s.NoPivotRoot {
		pivotErr = errors.New("no_pivot_root is not supported, since it would leave the host's mounts in a task's namespace; remove it")
	}
	return p, errors.Join(usersErr, capsErr, pivotErr,
		s.DefaultPIDMode.check("default_pid_mode"), s.DefaultIPCMode.check("default_ipc_mode"))
}

// namespaceMode says whether a task has a namespace of its own. Empty stands for the default.
type namespaceMode string

const (
	privateMode namespaceMode = "private"
	hostMode    namespaceMode = "host"
)

func (m namespaceMode) check(setting string) error {
	if m != "" && m != privateMode && m != hostMode {
		return fmt.Errorf("%s must be %q or %q, not %q", setting, privateMode, hostMode, m)
	}
	return nil
}

// sharesHost reports whether a task that asks for a mode is in the host's namespace.
//
// That takes consent. Most tasks run as the same user, so one that saw the host's processes could read the secrets of
// every other through /proc/PID/root.
func (p *policy) sharesHost(setting string, asked, byDefault namespaceMode) (bool, error) {
	switch {
	case asked == "":
		return byDefault == hostMode, nil
	case asked == hostMode && byDefault != hostMode && !p.AllowHostNamespaces:
		return false, needsConsent(setting+` = "host"`, "allow_host_namespaces = true")
	default:
		return asked == hostMode, nil
	}
}

func needsConsent(what, setting string) error {
	return fmt.Errorf(`%s is not allowed on this node; that takes %s in its plugin "exec" block`, what, setting)
}
