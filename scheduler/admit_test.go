package scheduler_test

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"caravan/model"
	"caravan/scheduler"
)

func offerOf(job, node string) scheduler.Offer {
	return scheduler.Offer{
		Job: parseOptions(job).job(), Node: parseOptions(node).node("n1"), Placement: &model.Placement{ID: "new", Group: "g"},
	}
}

func TestConstraints(t *testing.T) {
	const unset = "(unset)"
	for _, c := range []struct {
		value    string
		operator model.Operator
		right    string
		want     bool
	}{
		{"a", model.Equal, "a", true},
		{"a", model.Equal, "b", false},
		{unset, model.Equal, "", false},
		{"dc1", model.Equal, "${node.datacenter}", true},
		{"a", model.NotEqual, "a", false},
		{unset, model.NotEqual, "a", true},
		{"9", model.Less, "10", true},
		{"9.5", model.Less, "10", true},
		{"9a", model.Less, "10", false},
		{"10", model.LessOrEqual, "10", true},
		{"9007199254740993", model.Greater, "9007199254740992", true},
		{"b", model.GreaterOrEqual, "a", true},
		{unset, model.Less, "1", false},
		{"web-12", model.Regexp, `^web-\d+$`, true},
		{"db-12", model.Regexp, `^web`, false},
		{"(", model.Regexp, "${meta.x}", false},
		{"1.10.2", model.Version, ">= 1.9, < 2", true},
		{"1.10.2", model.Version, "~> 1.9.0", false},
		{"1.3.0-beta1", model.Version, ">= 0.6.1", false},
		{"1.3.0-beta1", model.Semver, ">= 0.6.1", true},
		{"1.3.0-beta1", model.Semver, ">= 1.3.0", false},
		{"1.3.0", model.Semver, "> 1.0.0, != 1.3.0", false},
		{"1.3.0", model.Semver, "1.3.0", true},
		{"none", model.Semver, ">= 1.0.0", false},
		{"a, b,c", model.SetContains, "c,b", true},
		{"a,b", model.SetContains, "a,c", false},
		{"a,b", model.SetContainsAny, "c, b", true},
		{"a,b", model.SetContainsAny, "c", false},
		{"", model.IsSet, "", true},
		{unset, model.IsSet, "", false},
		{unset, model.IsNotSet, "", true},
	} {
		offer := offerOf("", "")
		if c.value != unset {
			offer.Node.Meta = map[string]string{"x": c.value}
		}
		offer.Job.Groups[0].Constraints = []model.Constraint{{Left: "${meta.x}", Operator: c.operator, Right: c.right}}
		if _, refusal := scheduler.Admit(offer); (refusal == nil) != c.want {
			t.Errorf("%q %s %q: refusal %v, want a match: %v", c.value, c.operator, c.right, refusal, c.want)
		}
	}
}

func TestDatacenterWildcards(t *testing.T) {
	for pattern, want := range map[string]bool{
		"*": true, "eu-west-1": true, "eu-*": true, "*-1": true, "eu*st*1": true, "us-*,eu-*": true,
		"eu": false, "us-*": false, "*-2": false, "eu-west-1*1": false,
	} {
		if _, refusal := scheduler.Admit(offerOf("dc="+pattern, "dc=eu-west-1")); (refusal == nil) != want {
			t.Errorf("%s: refusal %v, want a match: %v", pattern, refusal, want)
		}
	}
}

func TestAdmitRefuses(t *testing.T) {
	sibling := func(o *scheduler.Offer) {
		o.Siblings = []*model.Alloc{{Placement: &model.Placement{ID: "old", Group: "g"}}}
	}
	for _, c := range []struct {
		reason, job, node string
		edit              func(*scheduler.Offer)
	}{
		{"critical pressure", "", "", func(o *scheduler.Offer) { o.Node.Health.Pressure = model.Critical }},
		{"node draining", "", "", func(o *scheduler.Offer) { o.Node.Control.Drain = &model.Drain{} }},
		{"node ineligible", "", "", func(o *scheduler.Offer) { o.Node.Control.Ineligible = true }},
		{"node shutting down", "", "", func(o *scheduler.Offer) { o.Node.Phase = model.ShuttingDown }},
		{"missing drivers", "", "", func(o *scheduler.Offer) { o.Node.Drivers[model.RawExec] = model.DriverStatus{Detected: true} }},
		{"missing compatible host volumes", "volume=v", "volume=v read_only", func(*scheduler.Offer) {}},
		{"memory", "mem=600", "", func(o *scheduler.Offer) { o.Node.Reserved.MemoryMB = 401 }},
		{"disk", "disk=20", "disk=19", func(*scheduler.Offer) {}},
		{"cpu", "cpu=1001", "", func(o *scheduler.Offer) { o.Node.Usage.Cores = 3 }},
		{"distinct_hosts", "distinct_hosts", "", sibling},
		{"distinct_hosts", "type=system", "", sibling},
		{"network: reserved port collision web", "port=22", "", func(o *scheduler.Offer) {
			o.Node.ReservedPorts = []model.PortRange{{Min: 22, Max: 22}}
		}},
		{"network: dynamic ports", "ports=1", "", func(o *scheduler.Offer) { o.PortFree = func(netip.AddrPort) bool { return false } }},
		{"unknown group", "groups=h", "", func(*scheduler.Offer) {}},
	} {
		offer := offerOf(c.job, c.node)
		c.edit(&offer)
		if _, refusal := scheduler.Admit(offer); refusal == nil || refusal.Reason != c.reason || refusal.Detail == "" {
			t.Errorf("got %+v, want a refusal for %s", refusal, c.reason)
		}
	}
}

func TestAdmitFindsTheOnePortThatIsLeft(t *testing.T) {
	offer := offerOf("ports=1", "")
	offer.PortFree = func(addr netip.AddrPort) bool { return addr.Port() == 27182 }
	offer.Job.Groups[0].Network.Ports[0].To = -1
	grant, refusal := scheduler.Admit(offer)
	if refusal != nil || grant.Ports[0].Port != 27182 || grant.Ports[0].To != 27182 {
		t.Errorf("got %+v, %v", grant, refusal)
	}
}

func TestAStaticPortIsHeldPerAddress(t *testing.T) {
	first, _ := scheduler.Admit(offerOf("port=80", "network=private"))
	for job, want := range map[string]bool{"port=80": false, "port=80 network=private": true, "port=80 ignore": true} {
		offer := offerOf(job, "network=private")
		offer.Job.Groups[0].Network.Ports[0].IgnoreCollision = parseOptions(job).has("ignore")
		offer.Node.Usage = offer.Node.Usage.With(first)
		if _, refusal := scheduler.Admit(offer); (refusal == nil) != want {
			t.Errorf("%s: refusal %v, want it admitted: %v", job, refusal, want)
		}
	}
}

func TestAdmitGivesNothingOutTwice(t *testing.T) {
	jobs := rapid.SampledFrom([]string{"ports=1", "ports=3", "port=20001 ports=1", "cores=1", "cores=2 ports=1", "mem=400", "cpu=1500"})
	rapid.Check(t, func(t *rapid.T) {
		var held []model.Grant
		for range 30 {
			offer := offerOf(jobs.Draw(t, "job"), "ports=6")
			offer.Seed = rapid.Uint64().Draw(t, "seed")
			if len(held) > 0 && rapid.Bool().Draw(t, "an alloc ends") {
				held = held[1:]
			}
			for _, grant := range held {
				offer.Node.Usage = offer.Node.Usage.With(grant)
			}
			grant, refusal := scheduler.Admit(offer)
			if refusal != nil {
				continue
			}
			held = append(held, grant)
			usage := offer.Node.Usage.With(grant)
			checkFits(t, offer.Node, usage)
			if cores := slices.Compact(slices.Sorted(slices.Values(usage.CoreIDs))); len(cores) != usage.Cores {
				t.Fatalf("%d cores are granted as %v", usage.Cores, usage.CoreIDs)
			}
		}
	})
}

func TestReadmitRefusesOnlyWhatHasBeenGivenAway(t *testing.T) {
	for job, fitsTwice := range map[string]bool{
		"": true, "port=80 ignore": true, "port=80": false, "ports=1": false, "cores=1": false, "mem=600": false,
	} {
		offer := offerOf(job, "")
		if parseOptions(job).has("ignore") {
			offer.Job.Groups[0].Network.Ports[0].IgnoreCollision = true
		}
		grant, _ := scheduler.Admit(offer)
		a := &model.Alloc{Placement: offer.Placement, Spec: offer.Job}
		if !scheduler.Readmit(a, grant, offer.Node) {
			t.Errorf("%q is refused by an empty node", job)
		}
		offer.Node.Usage = offer.Node.Usage.With(grant)
		if got := scheduler.Readmit(a, grant, offer.Node); got != fitsTwice {
			t.Errorf("%q fits beside an alloc with the same grant: %v, want %v", job, got, fitsTwice)
		}
	}
}
