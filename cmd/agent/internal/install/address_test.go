package install

import (
	"net/netip"
	"strings"
	"testing"

	"caravan/health"
)

func TestLikelyAddresses(t *testing.T) {
	for machine, want := range map[string]string{
		"lo=127.0.0.1 eth0=fe80::1":                               "",
		"lo=127.0.0.1 eth0=192.0.2.1 eth0=2001:db8::1":            "192.0.2.1 (eth0)",
		"eth0=192.0.2.1 docker0=172.17.0.1 br-0a1b=172.18.0.1":    "192.0.2.1 (eth0)",
		"eth0=192.0.2.1 eth1=10.0.0.1":                            "10.0.0.1 (eth1)",
		"eth0=2001:db8::1 docker0=172.17.0.1":                     "2001:db8::1 (eth0)",
		"br0=192.168.1.2 wlan0=192.168.1.3 tailscale0=100.64.0.1": "192.168.1.2 (br0), 192.168.1.3 (wlan0)",
	} {
		var all []health.LocalAddress
		for pair := range strings.FieldsSeq(machine) {
			device, ip, _ := strings.Cut(pair, "=")
			all = append(all, health.LocalAddress{IP: netip.MustParseAddr(ip), Device: device})
		}
		if got := list(likely(all)); got != want {
			t.Errorf("%s: got %q, want %q", machine, got, want)
		}
	}
}
