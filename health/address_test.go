package health

import (
	"fmt"
	"net/netip"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/internal/rig"
	"caravan/internal/thread"
)

func TestTheAddressOfAHostWithDocker(t *testing.T) {
	rig.NeedRoot(t)
	rig.NeedProgram(t, "ip")
	const host = `ip link set lo up
		device() { ip link add $1 type veth peer name $1-peer; ip link set $1 up; ip link set $1-peer up; }
		device docker0; device eth0; device eth1; ip addr add 172.17.0.1/16 dev docker0
	`
	const ipv6 = "ip addr add 2001:db8::11/64 dev eth1 nodad; ip route add default via 2001:db8::1 dev eth1\n"
	for name, c := range map[string]struct{ script, want string }{
		"IPv6 only":              {ipv6, "2001:db8::11"},
		"IPv6 and a storage LAN": {ipv6 + "ip addr add 198.51.100.2/24 dev eth0", "2001:db8::11"},
		"IPv6 and an old prefix": {ipv6 + "ip addr add 2001:db8:1::11/64 dev eth1 nodad preferred_lft 0", "2001:db8::11"},
		"IPv6 and 464XLAT":       {ipv6 + "ip addr add 192.0.0.1/32 dev eth0; ip route add default dev eth0", "2001:db8::11"},
		"both":                   {ipv6 + "ip addr add 192.0.2.11/24 dev eth0; ip route add default via 192.0.2.1", "192.0.2.11"},
		"no default route":       {"ip addr add 192.0.2.11/24 dev eth0", "192.0.2.11"},
		"IPv6, no default route": {"ip addr add 2001:db8::11/64 dev eth0 nodad", "2001:db8::11"},
	} {
		var got netip.Addr
		var err error
		thread.Run(func() {
			err = unix.Unshare(unix.CLONE_NEWNET)
			if err != nil {
				return
			}
			output, failure := exec.Command("sh", "-ec", host+c.script).CombinedOutput()
			got, err = Address("", netip.Prefix{})
			if failure != nil {
				err = fmt.Errorf("%w: %s", failure, output)
			}
		})
		if err != nil || got.String() != c.want {
			t.Errorf("%s: got %v, want %s: %v", name, got, c.want, err)
		}
	}
}
