package harness

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
)

// requestTimeout bounds a request, which a frozen agent would never answer.
const requestTimeout = 20 * time.Second

func (n *Node) httpClient() *http.Client {
	return &http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", n.Path("agent.sock"))
		},
	}}
}

// Status returns what `agent status` shows.
func (n *Node) Status() (status wire.Status, err error) {
	_, err = n.API().Raw().Query(wire.StatusPath, &status, nil)
	return status, err
}

// Sees returns nil if the node's roster has this many members, all of them reachable and able to run raw_exec.
func (n *Node) Sees(size int) error {
	status, err := n.Status()
	if err != nil {
		return err
	}
	if err := Equal(status.Roster, wire.Roster{Members: size, Reachable: size, Majority: true}); err != nil {
		return fmt.Errorf("%s's roster: %w", n.Name, err)
	}
	nodes, _, err := n.API().Nodes().List(nil)
	if err != nil {
		return err
	}
	ready := slices.DeleteFunc(nodes, func(node *nomad.NodeListStub) bool {
		return node.Status != nomad.NodeStatusReady || node.Drivers["raw_exec"] == nil || !node.Drivers["raw_exec"].Healthy
	})
	if len(ready) != size {
		return fmt.Errorf("%s sees %d of %d nodes ready", n.Name, len(ready), size)
	}
	return nil
}

// Allocs is some allocs as the API lists them.
type Allocs []*nomad.AllocationListStub

// With returns those that have a status, such as "running".
func (all Allocs) With(status string) Allocs {
	return slices.DeleteFunc(slices.Clone(all), func(a *nomad.AllocationListStub) bool { return a.ClientStatus != status })
}

// On returns those on a node.
func (all Allocs) On(n *Node) Allocs {
	return slices.DeleteFunc(slices.Clone(all), func(a *nomad.AllocationListStub) bool { return a.NodeName != n.Name })
}

// IDs returns their IDs, sorted, in one string that can be compared.
func (all Allocs) IDs() string {
	var ids []string
	for _, a := range all {
		ids = append(ids, a.ID)
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

// String lists them, a line each.
func (all Allocs) String() string {
	var text strings.Builder
	for _, a := range all {
		fmt.Fprintf(&text, "\n  %.8s %s v%d on %s: %s/%s %s %s", a.ID, a.Name, a.JobVersion, a.NodeName,
			a.DesiredStatus, a.ClientStatus, a.DesiredDescription, a.ClientDescription)
	}
	return text.String()
}

// Allocs returns all of a job's allocs, as this node sees them.
func (n *Node) Allocs(job string) (Allocs, error) {
	allocs, _, err := n.API().Jobs().Allocations(job, true, nil)
	return allocs, err
}

// AwaitAllocs waits until exactly count of a job's allocs have a status, and returns them.
func (n *Node) AwaitAllocs(job, status string, count int) (found Allocs) {
	n.cluster.tb.Helper()
	Until(n.cluster.tb, fmt.Sprintf("%s to see %d %s allocs of %s", n.Name, count, status, job), func() error {
		all, err := n.Allocs(job)
		found = all.With(status)
		if err == nil && len(found) != count {
			err = fmt.Errorf("there are %d among:%s", len(found), all)
		}
		return err
	})
	return found
}
