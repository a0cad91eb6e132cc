package systemd

import (
	"regexp"
	"testing"
)

// Tasks inherit a seccomp filter, and kernels before 5.16 then force speculation mitigations on them.
func TestTheUnitInstallsNoSeccompFilter(t *testing.T) {
	uses := regexp.MustCompile(`(?m)^(SystemCall|Restrict|LockPersonality|MemoryDenyWriteExecute|PrivateDevices|Protect(Clock|Hostname|Kernel)).*`)
	if setting := uses.FindString(Unit(PackagedBinary)); setting != "" {
		t.Fatalf("the unit has %s", setting)
	}
}
