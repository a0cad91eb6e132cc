// Package systemd has what it takes to run the agent as a service: the unit and the commands that control it, and
// what the running agent tells the service manager and the journal.
package systemd

import (
	_ "embed"
	"strings"
)

// UnitName names the agent's unit.
const UnitName = "caravan.service"

// PackagedBinary is where a package puts the agent.
const PackagedBinary = "/usr/bin/agent"

// ExitMisconfigured is the exit code after which the unit is not restarted, since only an operator can help.
// It is EX_CONFIG of sysexits.h.
const ExitMisconfigured = 78

// packagedUnit goes into the packages as it is.
//
//go:embed caravan.service
var packagedUnit string

// Unit returns the text of the unit for an agent at some path.
func Unit(binary string) string { return strings.ReplaceAll(packagedUnit, PackagedBinary, binary) }
