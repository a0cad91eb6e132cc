package catalog

import (
	"net/netip"

	"caravan/model"
)

// Templates and Consul's HTTP API both show the catalog in Consul's terms.

// Consul's statuses of a check.
const (
	ConsulPassing  = "passing"
	ConsulWarning  = "warning"
	ConsulCritical = "critical"
)

// ConsulStatus returns the worst status of some checks. One that has no result yet is critical.
func ConsulStatus(checks ...model.CheckResult) string {
	status := ConsulPassing
	for _, c := range checks {
		switch c.Status {
		case model.CheckPassing:
		case model.CheckWarning:
			status = ConsulWarning
		default:
			return ConsulCritical
		}
	}
	return status
}

// ConsulAddresses returns a node's address, and the same under each tag that Consul gives it.
func ConsulAddresses(n *model.Node) (address string, tagged map[string]string) {
	ip := n.HostNetworks[model.DefaultHostNetwork]
	address, family := ip.String(), ConsulFamily(ip)
	return address, map[string]string{"lan": address, "wan": address, "lan" + family: address, "wan" + family: address}
}

// ConsulFamily returns the end of an address's tag.
func ConsulFamily(ip netip.Addr) string {
	if ip.Is6() {
		return "_ipv6"
	}
	return "_ipv4"
}
