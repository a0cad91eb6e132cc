package bridge

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"caravan/drivers/firewall"
	"caravan/model"
)

const tableName = firewall.TablePrefix

// portMap returns the map from an address and port of the host to those of an alloc.
func portMap() *nftables.Set {
	pair := nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeInetService)
	return &nftables.Set{
		Table: &nftables.Table{Family: nftables.TableFamilyIPv4, Name: tableName},
		Name:  "ports", IsMap: true, KeyType: pair, DataType: pair,
	}
}

// endpoint encodes a key or value of the map. Each part is padded to four bytes.
func endpoint(address netip.Addr, port int) []byte {
	return append(binary.BigEndian.AppendUint16(address.AsSlice(), uint16(port)), 0, 0)
}

// mapPorts makes the given ports, and no others, lead to an address.
func mapPorts(to netip.Addr, ports []model.PortBinding) error {
	var wanted []nftables.SetElement
	for _, port := range ports {
		if !port.IP.Is4() {
			return fmt.Errorf("port %q is on %s, and only IPv4 addresses can be mapped: use network mode host", port.Label, port.IP)
		}
		wanted = append(wanted, nftables.SetElement{Key: endpoint(port.IP, port.Port), Val: endpoint(to, port.Inside())})
	}
	if err := errors.Join(installRules(), passFirewall().Ensure()); err != nil {
		return fmt.Errorf("setting up nftables: %w", err)
	}
	err := replaceEntries(to, wanted)
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("a port is mapped to another alloc on this machine; see `nft list table ip caravan`: %w", err)
	} else if err != nil {
		return err
	}
	return forgetFlows(ports)
}

func unmapPorts(to netip.Addr) error {
	if found, err := hasTable(); !found {
		return err // nil if a firewall's reload has flushed the table
	}
	return replaceEntries(to, nil)
}

// replaceEntries swaps, in one transaction, the map's entries that lead to an address.
func replaceEntries(to netip.Addr, wanted []nftables.SetElement) error {
	conn, set := new(nftables.Conn), portMap()
	entries, err := conn.GetSetElements(set)
	if err != nil {
		return fmt.Errorf("reading the port map: %w", err)
	}
	var old []nftables.SetElement
	for _, entry := range entries {
		if bytes.HasPrefix(entry.Val, to.AsSlice()) {
			old = append(old, nftables.SetElement{Key: entry.Key})
		}
	}
	if len(old) > 0 {
		err = conn.SetDeleteElements(set, old)
	}
	if len(wanted) > 0 {
		err = errors.Join(err, conn.SetAddElements(set, wanted))
	}
	if err != nil {
		return err
	}
	return conn.Flush()
}

// forgetFlows drops the tracked UDP flows to some ports. A client that keeps sending would otherwise keep its
// flow alive, and go on reaching the port's last owner.
func forgetFlows(ports []model.PortBinding) error {
	if len(ports) == 0 {
		return nil
	}
	_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, udpFlowsTo(ports))
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("clearing tracked connections: %w", err)
	}
	return nil
}

type udpFlowsTo []model.PortBinding

func (ports udpFlowsTo) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return flow.Forward.Protocol == unix.IPPROTO_UDP && slices.ContainsFunc(ports, func(port model.PortBinding) bool {
		return int(flow.Forward.DstPort) == port.Port && flow.Forward.DstIP.Equal(port.IP.AsSlice())
	})
}
