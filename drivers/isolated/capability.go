package isolated

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/sys/capability"
	"golang.org/x/sys/unix"
)

// capabilitySet has one bit for each capability, as in the kernel.
type capabilitySet uint64

const (
	// bindLowPorts is all that a task has by default, unless it is root.
	bindLowPorts capabilitySet = 1 << capability.CAP_NET_BIND_SERVICE
	// rootCapabilities are the usual powers of root. With SETUID or DAC_OVERRIDE, any user is root in all but name.
	rootCapabilities capabilitySet = 1<<capability.CAP_AUDIT_WRITE | 1<<capability.CAP_CHOWN | 1<<capability.CAP_DAC_OVERRIDE |
		1<<capability.CAP_FOWNER | 1<<capability.CAP_FSETID | 1<<capability.CAP_KILL | 1<<capability.CAP_MKNOD |
		1<<capability.CAP_SETFCAP | 1<<capability.CAP_SETGID | 1<<capability.CAP_SETPCAP | 1<<capability.CAP_SETUID |
		1<<capability.CAP_SYS_CHROOT
	// usualCapabilities is what Nomad allows by default.
	usualCapabilities = bindLowPorts | rootCapabilities
	allCapabilities   = ^capabilitySet(0)
)

// parseCapabilities takes names in any case, with or without CAP_, and "all".
func parseCapabilities(setting string, names []string) (set capabilitySet, err error) {
	known := capability.ListKnown()
	for _, given := range names {
		name := strings.TrimPrefix(strings.ToLower(given), "cap_")
		at := slices.IndexFunc(known, func(c capability.Cap) bool { return c.String() == name })
		switch {
		case name == "all":
			set = allCapabilities
		case at < 0:
			err = errors.Join(err, fmt.Errorf("%s: %q is not a Linux capability", setting, given))
		default:
			set |= 1 << known[at]
		}
	}
	return set, err
}

func (s capabilitySet) members() []capability.Cap {
	return slices.DeleteFunc(capability.ListKnown(), func(c capability.Cap) bool { return s&(1<<c) == 0 })
}

// capabilitiesOf returns a task's default capabilities, less those dropped, plus those added. The config has been checked.
func (p *policy) capabilitiesOf(config *taskConfig, isRoot bool) (capabilitySet, error) {
	added, _ := parseCapabilities("", config.CapAdd)
	dropped, _ := parseCapabilities("", config.CapDrop)
	if refused := (added &^ p.capabilities).members(); len(refused) > 0 {
		return 0, needsConsent(fmt.Sprintf("cap_add %v", refused), "an entry in allow_caps")
	}
	if refused := (added & rootCapabilities).members(); len(refused) > 0 && !p.AllowRoot {
		return 0, needsConsent(fmt.Sprintf("cap_add %v, which is part of being root,", refused), "allow_root = true")
	}
	byDefault := bindLowPorts
	if isRoot {
		byDefault = usualCapabilities
	}
	return byDefault&p.capabilities&^dropped | added, nil
}

// limitThread sees to it that no program that the calling thread starts can ever have more than the set. The thread keeps
// its own powers. It returns the members that can be passed on, which are those that this process has.
func (s capabilitySet) limitThread() (kept []capability.Cap, err error) {
	thread, err := capability.NewPid2(0)
	if err == nil {
		err = thread.Load()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the plugin's capabilities: %w", err)
	}
	kept = slices.DeleteFunc(s.members(), func(c capability.Cap) bool { return !thread.Get(capability.PERMITTED, c) })
	thread.Clear(capability.BOUNDS)
	thread.Unset(capability.INHERITABLE, capability.ListKnown()...)
	thread.Set(capability.BOUNDING|capability.INHERITABLE, kept...)
	err = errors.Join(thread.Apply(capability.BOUNDS|capability.CAPS),
		unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0), // or the change of user would leave nothing to pass on
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if err != nil {
		return nil, fmt.Errorf("limiting the task's capabilities: %w", err)
	}
	return kept, nil
}
