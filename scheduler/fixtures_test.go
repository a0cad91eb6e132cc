package scheduler_test

import (
	"crypto/md5"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/model"
)

// options describe a job or a node in a few words, such as "count=3 image=v2".
type options map[string]string

func parseOptions(words ...string) options {
	o := options{}
	for _, word := range strings.Fields(strings.Join(words, " ")) {
		key, value, _ := strings.Cut(word, "=")
		o[key] = value
	}
	return o
}

// with lays changes over the options. The value "-" removes one.
func (o options) with(changes options) options {
	merged := options{}
	maps.Copy(merged, o)
	maps.Copy(merged, changes)
	maps.DeleteFunc(merged, func(_, value string) bool { return value == "-" })
	return merged
}

func (o options) has(key string) bool {
	_, ok := o[key]
	return ok
}

func (o options) text(key, otherwise string) string {
	if o.has(key) {
		return o[key]
	}
	return otherwise
}

func (o options) number(key string, otherwise int) int {
	return must(strconv.Atoi(o.text(key, strconv.Itoa(otherwise))))
}

func (o options) duration(key, otherwise string) time.Duration {
	return must(time.ParseDuration(o.text(key, otherwise)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (o options) digest(counts func(key string) bool) model.Digest {
	part := maps.Clone(o)
	maps.DeleteFunc(part, func(key, _ string) bool { return !counts(key) })
	return md5.Sum(fmt.Append(nil, part))
}

// job compiles the options. A task whose image starts with "sick" never passes its check; with "crash", it fails.
func (o options) job() *model.Job {
	job := &model.Job{
		Key:         model.JobKey{Namespace: model.DefaultNamespace, ID: "job"},
		Type:        model.JobType(o.text("type", "service")),
		Datacenters: strings.Split(o.text("dc", "*"), ","),
		NodePool:    o.text("pool", "default"),
		Priority:    o.number("priority", 0),
		Parent:      o["parent"],
		Meta:        map[string]string{model.MetaAfter: o["after"], model.MetaMaxRunning: o["max_running"]},
		Stopped:     o.has("stopped"),
		Digest:      o.digest(func(key string) bool { return key != "count" && key != "stopped" }),
	}
	for name := range strings.SplitSeq(o.text("groups", "g"), ",") {
		job.Groups = append(job.Groups, o.group(name))
	}
	return job
}

func (o options) group(name string) *model.Group {
	task := &model.Task{
		Name: "t", Driver: model.DriverName(o.text("driver", "raw_exec")), Env: map[string]string{"image": o.text("image", "v1")},
		Resources: model.TaskResources{CPU: o.number("cpu", 100), Cores: o.number("cores", 0), MemoryMB: o.number("mem", 100)},
	}
	g := &model.Group{
		Meta: map[string]string{model.MetaData: o["data"], model.MetaAfter: o[name+"_after"]},
		Name: name, Count: o.number("count", 1), Tasks: []*model.Task{task},
		Migrate: model.Migrate{MaxParallel: o.number("migrate", 1)},
		Disk:    model.EphemeralDisk{SizeMB: o.number("disk", 10), Sticky: o.has("sticky")},
		Reschedule: model.Reschedule{
			Unlimited: !o.has("attempts"), Attempts: o.number("attempts", 0), Interval: time.Hour,
			Delay: o.duration("delay", "5s"), MaxDelay: o.duration("max_delay", "1m"),
			DelayFunction: model.DelayFunction(o.text("delay_function", "exponential")),
		},
		Disconnect: model.Disconnect{
			Replace: !o.has("no_replace"), LostAfter: o.duration("lost_after", "0s"), StopAfter: o.duration("stop_after", "0s"),
			Survivor: model.Survivor(o.text("survivor", "best_score")),
		},
		RunDigest: o.digest(func(key string) bool {
			return slices.Contains(strings.Fields("image mem cpu cores port ports sticky volume"), key)
		}),
	}
	if o.has("update") {
		g.Update = &model.Update{
			MaxParallel: o.number("update", 1), Canary: o.number("canary", 0), ProgressDeadline: o.duration("progress", "10m"),
			AutoPromote: o.has("auto_promote"), AutoRevert: o.has("auto_revert"),
		}
	}
	if o.has("port") {
		g.Network.Ports = []model.Port{{Label: "web", Static: o.number("port", 0), HostNetwork: o["network"]}}
	}
	for i := range o.number("ports", 0) {
		g.Network.Ports = append(g.Network.Ports, model.Port{Label: fmt.Sprint("p", i)})
	}
	if o.has("volume") {
		g.Volumes = []model.Volume{{Name: "data", Source: o["volume"], PerAlloc: o.has("per_alloc")}}
	}
	o.addWishes(g)
	return g
}

func (o options) addWishes(g *model.Group) {
	equality := func(text string) model.Constraint {
		property, value, _ := strings.Cut(text, ":")
		return model.Constraint{Left: "${" + property + "}", Operator: model.Equal, Right: value}
	}
	if o.has("where") {
		g.Constraints = append(g.Constraints, equality(o["where"]))
	}
	if o.has("distinct_hosts") {
		g.Constraints = append(g.Constraints, model.Constraint{Operator: model.DistinctHosts, JobWide: o["distinct_hosts"] == "job"})
	}
	if o.has("distinct") {
		c := equality(o["distinct"])
		c.Operator = model.DistinctProperty
		g.Constraints = append(g.Constraints, c)
	}
	if o.has("prefer") {
		g.Affinities = []model.Affinity{{Constraint: equality(o["prefer"]), Weight: o.number("weight", 50)}}
	}
	if o.has("spread") {
		parts := strings.Split(o["spread"], ",")
		spread := model.Spread{Attribute: "${" + parts[0] + "}", Weight: 50}
		for _, target := range parts[1:] {
			value, percent, _ := strings.Cut(target, ":")
			spread.Targets = append(spread.Targets, model.SpreadTarget{Value: value, Percent: must(strconv.Atoi(percent))})
		}
		g.Spreads = []model.Spread{spread}
	}
}

func (o options) node(name string) *model.NodeState {
	node := &model.Node{
		ID: model.NodeID("id-" + name), Name: name, Phase: model.Serving, MovesData: true,
		Datacenter: o.text("dc", "dc1"), Pool: o.text("pool", "default"), Class: o["class"],
		Total:        model.Resources{CPU: o.number("cpu", 4000), Cores: 4, MemoryMB: o.number("mem", 1000), DiskMB: o.number("disk", 10000)},
		CoreIDs:      []int{0, 1, 2, 3},
		DynamicPorts: model.PortRange{Min: 20000, Max: 19999 + o.number("ports", 12000)},
		HostNetworks: map[string]netip.Addr{model.DefaultHostNetwork: netip.MustParseAddr("192.0.2.1")},
		Drivers:      map[model.DriverName]model.DriverStatus{model.RawExec: {Detected: true, Healthy: true, Pulls: o.has("pulls")}},
	}
	if o.has("rack") {
		node.Meta = map[string]string{"rack": o["rack"]}
	}
	if o.has("volume") {
		node.HostVolumes = map[string]model.HostVolume{o["volume"]: {ReadOnly: o.has("read_only"), Shared: o.has("shared")}}
	}
	if o.has("network") {
		node.HostNetworks[o["network"]] = netip.MustParseAddr("198.51.100.1")
		if o.has("second_address") {
			node.MoreAddresses = map[string][]netip.Addr{o["network"]: {netip.MustParseAddr("198.51.100.2")}}
		}
	}
	return &model.NodeState{Node: node, Control: &model.NodeControl{}, Health: &model.NodeHealth{}, Member: &model.Member{}}
}

func imageOf(a *model.Alloc) string { return a.GroupSpec().Tasks[0].Env["image"] }

func epoch() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }
