package docker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	allCapabilities = "ALL"
	// usualCapabilities are Docker's defaults without NET_RAW, which would let a task forge packets.
	usualCapabilities = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID " +
		"SETPCAP SETUID SYS_CHROOT"
	otherCapabilities = "AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_LOCK " +
		"IPC_OWNER LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST NET_RAW PERFMON SYSLOG " +
		"SYS_ADMIN SYS_BOOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME " +
		"SYS_TTY_CONFIG WAKE_ALARM"
)

// parseCapability returns a capability's name as the engine spells it.
func parseCapability(value string) (string, error) {
	name := capabilityName(value)
	if !slices.Contains(strings.Fields(allCapabilities+" "+usualCapabilities+" "+otherCapabilities), name) {
		return "", errors.New("is not a Linux capability")
	}
	return name, nil
}

func capabilityName(value string) string { return strings.TrimPrefix(strings.ToUpper(value), "CAP_") }

// capabilitySet is a list of capabilities in any spelling.
type capabilitySet []string

func (s capabilitySet) has(name string) bool {
	return slices.ContainsFunc(s, func(member string) bool {
		return capabilityName(member) == name || capabilityName(member) == allCapabilities
	})
}

// capabilities returns what to tell the engine to add and to drop, so that a container has the usual
// capabilities that the node allows, less those dropped, plus those added.
func capabilities(allowed, added, dropped capabilitySet) (add, drop []string, err error) {
	for _, value := range added {
		if !allowed.has(capabilityName(value)) {
			return nil, nil, fmt.Errorf("cap_add %q %w", value, consent("it in allow_caps"))
		}
		add = append(add, capabilityName(value))
	}
	if added.has(allCapabilities) {
		return []string{allCapabilities}, dropped, nil
	}
	for name := range strings.FieldsSeq(usualCapabilities) {
		if allowed.has(name) && !dropped.has(name) && !added.has(name) {
			add = append(add, name)
		}
	}
	return add, []string{allCapabilities}, nil
}
