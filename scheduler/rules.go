package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"caravan/model"
)

// allPools is the node pool that every node is in.
const allPools = "all"

// rules are what one version of a group demands of a node, whatever else runs there. Each check returns nil, or a
// refusal that says what would make the node pass.
type rules struct {
	job   *model.Job
	group *model.Group

	constraints []matcher
	// hosts is the group's distinct_hosts constraint, the widest if there are several; or nil.
	hosts      *model.Constraint
	properties []model.Constraint // the distinct_property constraints

	asks         model.Grant
	dynamicPorts int
}

func newRules(job *model.Job, group *model.Group) *rules {
	r := &rules{job: job, group: group, asks: model.Grant{Resources: group.Needs()}}
	for _, c := range group.Constraints {
		switch {
		case c.Operator == model.DistinctProperty:
			r.properties = append(r.properties, c)
		case c.Operator != model.DistinctHosts:
			r.constraints = append(r.constraints, matcher{Constraint: c})
		case c.Right != "false" && (r.hosts == nil || c.JobWide):
			r.hosts = &c
		}
	}
	for _, port := range group.Network.Ports {
		r.asks.Ports = append(r.asks.Ports, model.PortBinding{
			Label: port.Label, Task: port.Task, HostNetwork: hostNetworkOf(port), Port: port.Static,
		})
		if port.Static == 0 {
			r.dynamicPorts++
		}
	}
	return r
}

func (g *groupReconciler) rulesFor(version *model.Job) *rules {
	group := version.Group(g.group.Name)
	if r := g.rules[group]; r == nil || r.job != version {
		g.rules[group] = newRules(version, group)
	}
	return g.rules[group]
}

// distinguishes reports whether the group's allocs rule nodes out for each other.
func (r *rules) distinguishes() bool { return r.hosts != nil || len(r.properties) > 0 }

// spans reports whether a distinct constraint of this group counts the allocs of another, or the same, group.
func (r *rules) spans(c *model.Constraint, group string) bool {
	return c != nil && (c.JobWide || group == r.group.Name)
}

func ruledOut(reason, format string, args ...any) *model.Refusal {
	return &model.Refusal{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

func exhausted(reason, format string, args ...any) *model.Refusal {
	return &model.Refusal{Exhausted: true, Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// excludes runs all the checks that do not depend on what else is on the node, the most lasting first.
func (r *rules) excludes(node *model.NodeState) *model.Refusal {
	if refusal := r.outOfScope(node); refusal != nil {
		return refusal
	}
	if refusal := r.unequipped(node); refusal != nil {
		return refusal
	}
	return unavailable(node)
}

// outOfScope checks that the job's author means the group to run on this node.
func (r *rules) outOfScope(node *model.NodeState) *model.Refusal {
	if r.job.NodePool != allPools && r.job.NodePool != node.Pool {
		return ruledOut("node pool", "it is in node pool %q, and the job asks for %q", node.Pool, r.job.NodePool)
	}
	if !slices.ContainsFunc(r.job.Datacenters, func(dc string) bool { return matchesWildcard(dc, node.Datacenter) }) {
		return ruledOut("datacenter", "it is in datacenter %q, and the job asks for %s",
			node.Datacenter, strings.Join(r.job.Datacenters, ", "))
	}
	for i := range r.constraints {
		if c := &r.constraints[i]; !c.matches(node) {
			wanted := strings.TrimSpace(c.String())
			if value, ok := resolve(c.Left, node); ok {
				return ruledOut(wanted, "its %s is %q, and the job needs %s", c.Left, value, wanted)
			}
			return ruledOut(wanted, "it has no %s, and the job needs %s", c.Left, wanted)
		}
	}
	return nil
}

// unequipped checks that the node has the group's drivers and host networks.
func (r *rules) unequipped(node *model.NodeState) *model.Refusal {
	for _, task := range r.group.Tasks {
		if driver := node.Drivers[task.Driver]; !driver.Healthy {
			return ruledOut("missing drivers", "it needs a healthy %s driver, and that is %s",
				task.Driver, cmp.Or(driver.Description, "not detected"))
		}
	}
	for _, port := range r.group.Network.Ports {
		if len(addressesOf(hostNetworkOf(port), node)) == 0 {
			return ruledOut("missing host network", "it has no host_network %q, which port %q needs",
				hostNetworkOf(port), port.Label)
		}
	}
	return nil
}

// lacksData checks that the node has the volumes of one index, or can be brought them.
func (r *rules) lacksData(node *model.NodeState, req *request) *model.Refusal {
	switch {
	case slices.Contains(req.not, node.ID) && req.from == node.ID:
		return ruledOut("data is leaving", "it is the node that the data is to leave")
	case slices.Contains(req.not, node.ID):
		return ruledOut("data left behind", "it has data that was left behind; `agent job move -without-data -node %s %s` starts on that",
			node.Name, r.job.Key.ID)
	case slices.Contains(req.spokenFor, node.ID):
		return ruledOut("home of another index", "it has the data of another index, and can take only one")
	case req.from != "" && !node.MovesData:
		return ruledOut("earlier release", "its release cannot take data in: upgrade it")
	}
	const reason = "missing compatible host volumes"
	for _, wanted := range r.group.Volumes {
		source := wanted.SourceOf(req.index)
		configured, isConfigured := node.HostVolumes[source]
		slot := model.Slot{Job: r.job.Key, Group: r.group.Name, Index: req.index}
		made := filter(node.Copies, func(c *model.Copy) bool {
			return c.IsVolume(r.job.Key.Namespace, source) && c.State == model.CopyActive
		})
		switch brought := slices.Contains(req.volumes, source); {
		case brought && (isConfigured || len(made) > 0 && !made[0].UsedBy(slot)):
			return ruledOut(reason, "it has another volume that is called %q", source)
		case !brought && !isConfigured && len(made) == 0:
			return ruledOut(reason, "it has no host_volume %q", source)
		case len(made) > 0 && !made[0].Volume.Allows(wanted):
			return ruledOut(reason, "its volume %q has no capability that lets the group write to it as it asks to", source)
		case configured.ReadOnly && !wanted.ReadOnly:
			return ruledOut(reason, "its host_volume %q is read-only, and the group asks to write to it", source)
		}
	}
	return nil
}

// withoutDrain returns a node as it is to work that goes on there until its data can leave.
func withoutDrain(node *model.NodeState) *model.NodeState {
	if node.Control.Drain == nil {
		return node
	}
	undrained, control := *node, *node.Control
	control.Drain, control.Ineligible, undrained.Control = nil, false, &control
	return &undrained
}

// unavailable checks that a node takes new allocs at all.
func unavailable(node *model.NodeState) *model.Refusal {
	switch {
	case node.Liveness != model.Reachable:
		return ruledOut("node "+node.Liveness.String(), "it is %s, and takes work again when it answers", node.Liveness)
	case node.Phase != model.Serving:
		return ruledOut("node "+string(node.Phase), "it is %s, and takes work again when it is back", node.Phase)
	case node.Control.Drain != nil:
		return ruledOut("node draining", "it is draining; `agent node drain -disable %s` ends that", node.Name)
	case node.Control.Ineligible:
		return ruledOut("node ineligible", "it is ineligible; `agent node eligibility -enable %s` ends that", node.Name)
	case node.Health.Pressure == model.Critical:
		return underPressure(node)
	default:
		return nil
	}
}

func underPressure(node *model.NodeState) *model.Refusal {
	refusal := exhausted(node.Health.Pressure.String()+" pressure", "it is %s", node.Health.Pressure)
	if conditions := node.Health.Conditions; len(conditions) > 0 {
		refusal.Detail += fmt.Sprintf(": %s (%s)", conditions[0].Cause, conditions[0].Remedy)
	}
	return refusal
}

func sharesHost() *model.Refusal {
	return ruledOut(string(model.DistinctHosts), "it has one of the job's allocs already, and distinct_hosts allows no second")
}
