// Package taskenv works out a task's environment, and resolves the ${...} references in its settings.
package taskenv

import (
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"caravan/drivers/builtin"
	"caravan/model"
)

// Scope is all that an environment is made from.
type Scope struct {
	Alloc *model.Alloc // with the Grant in its Report
	Node  *model.NodeState
	// Task is nil for the environment of the group's own services.
	Task *model.Task
	// AllocDir is the host path of the alloc's folder.
	AllocDir string
	// Address is that of the alloc's network namespace, if it has one.
	Address netip.Addr
	// Token is the task's API token, if it has one.
	Token string
	// Rendered holds the variables that the task's templates define.
	Rendered map[string]string
}

// Env is a task's environment.
type Env struct {
	vars map[string]string
	node *model.NodeState
	// contained is set if the task does not see the host's files.
	contained bool
}

// New returns the environment of a scope. The env block overrides what Caravan sets, and templates override both.
func New(s Scope) Env {
	e := Env{vars: make(map[string]string, 32), node: s.Node, contained: s.Task != nil && builtin.Traits(s.Task.Driver).OwnFiles}
	e.describeAlloc(s)
	e.describePorts(s)
	meta := []map[string]string{s.Alloc.Spec.Meta, s.Alloc.GroupSpec().Meta}
	if s.Task == nil {
		e.addMeta(meta)
		return e
	}
	e.describeTask(s)
	// What a dispatch supplied is in the job's meta, and beats the defaults of the group and the task.
	e.addMeta(append(meta, s.Task.Meta, dispatchedMeta(s.Alloc.Spec)))
	e.add(s.Task.Env)
	maps.Copy(e.vars, s.Rendered)
	return e
}

func (e Env) describeAlloc(s Scope) {
	a := s.Alloc
	e.vars["NOMAD_ALLOC_ID"] = string(a.ID)
	e.vars["NOMAD_SHORT_ALLOC_ID"] = model.Short(a.ID)
	e.vars["NOMAD_ALLOC_NAME"] = a.Name()
	e.vars["NOMAD_ALLOC_INDEX"] = strconv.Itoa(a.Index)
	e.vars["NOMAD_GROUP_NAME"] = a.Group
	e.vars["NOMAD_JOB_ID"] = a.Job.ID
	e.vars["NOMAD_JOB_NAME"] = a.Spec.Name
	e.vars["NOMAD_NAMESPACE"] = a.Job.Namespace
	e.vars["NOMAD_DC"] = s.Node.Datacenter
	e.vars["NOMAD_REGION"] = model.Region
	if a.Spec.Parent != "" {
		e.vars["NOMAD_JOB_PARENT_ID"] = a.Spec.Parent
	}
}

func (e Env) describeTask(s Scope) {
	task := s.Task
	allocDir, taskDir := s.AllocDir, filepath.Join(s.AllocDir, task.Name)
	if e.contained {
		allocDir, taskDir = "", ""
	}
	e.vars["NOMAD_TASK_NAME"] = task.Name
	e.vars["NOMAD_ALLOC_DIR"] = allocDir + "/alloc"
	e.vars["NOMAD_TASK_DIR"] = taskDir + "/local"
	e.vars["NOMAD_SECRETS_DIR"] = taskDir + "/secrets"

	e.vars["NOMAD_MEMORY_LIMIT"] = strconv.Itoa(task.Resources.MemoryMB)
	if task.Resources.MemoryMaxMB > 0 {
		e.vars["NOMAD_MEMORY_MAX_LIMIT"] = strconv.Itoa(task.Resources.MemoryMaxMB)
	}
	cpu := task.Resources.CPU
	if cores := Cores(s.Alloc, task); len(cores) > 0 {
		cpu = len(cores) * s.Node.Total.CPU / max(s.Node.Total.Cores, 1)
		e.vars["NOMAD_CPU_CORES"] = cpuList(cores)
	}
	e.vars["NOMAD_CPU_LIMIT"] = strconv.Itoa(cpu)

	if task.Identity != (model.Identity{}) {
		e.vars["NOMAD_UNIX_ADDR"] = "unix://" + taskDir + "/secrets/api.sock"
	}
	if task.Identity.Env {
		e.vars["NOMAD_TOKEN"] = s.Token
	}
}

func (e Env) describePorts(s Scope) {
	for _, p := range s.Alloc.Report.Grant.Ports {
		label, inside := p.Label, p.Inside()
		// The port of another task has that task's name in front.
		if p.Task != "" && (s.Task == nil || p.Task != s.Task.Name) {
			label = p.Task + "_" + label
		}
		set := func(prefix, value string) { e.vars[cleanName(prefix+label)] = value }
		address := netip.AddrPortFrom(p.IP, uint16(p.Port)).String()
		set("NOMAD_IP_", p.IP.String())
		set("NOMAD_PORT_", strconv.Itoa(inside))
		set("NOMAD_ADDR_", address)
		set("NOMAD_HOST_IP_", p.IP.String())
		set("NOMAD_HOST_PORT_", strconv.Itoa(p.Port))
		set("NOMAD_HOST_ADDR_", address)
		set("NOMAD_ALLOC_PORT_", strconv.Itoa(inside))
		if p.IP.Is4() {
			set("NOMAD_IPv4_", p.IP.String())
		} else {
			set("NOMAD_IPv6_", p.IP.String())
		}
		if s.Address.IsValid() {
			set("NOMAD_ALLOC_INTERFACE_", "eth0")
			set("NOMAD_ALLOC_IP_", s.Address.String())
			set("NOMAD_ALLOC_ADDR_", netip.AddrPortFrom(s.Address, uint16(inside)).String())
		}
	}
}

func dispatchedMeta(job *model.Job) map[string]string {
	if job.Dispatch == nil || job.Parameterized == nil {
		return nil
	}
	meta := map[string]string{}
	for _, key := range slices.Concat(job.Parameterized.MetaRequired, job.Parameterized.MetaOptional) {
		if value, ok := job.Meta[key]; ok {
			meta[key] = value
		}
	}
	return meta
}

// addMeta adds the meta of each layer over that of the one before, under its own names and in upper case.
func (e Env) addMeta(layers []map[string]string) {
	meta := map[string]string{}
	for _, layer := range layers {
		for _, key := range slices.Sorted(maps.Keys(layer)) {
			name := e.Expand(key)
			meta["NOMAD_META_"+strings.ToUpper(name)] = layer[key]
			meta["NOMAD_META_"+name] = layer[key]
		}
	}
	e.add(meta)
}

// add sets variables. They may refer to those that were set before and, one level deep, to each other.
func (e Env) add(vars map[string]string) {
	resolved := make(map[string]string, len(vars))
	for name, value := range vars {
		resolved[cleanName(e.Expand(name))] = expand(value, func(other string) (string, bool) {
			if sibling, ok := vars[other]; ok && other != name {
				return e.Expand(sibling), true
			}
			return e.lookup(other)
		})
	}
	maps.Copy(e.vars, resolved)
}

// List returns the variables as NAME=value, in order.
func (e Env) List() []string {
	list := make([]string, 0, len(e.vars))
	for name, value := range e.vars {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// WithProperties returns the variables together with the node's properties, as templates read them.
func (e Env) WithProperties() map[string]string {
	all := maps.Clone(e.vars)
	for _, name := range []string{"unique.id", "unique.name", "datacenter", "class", "pool", "region"} {
		all["node."+name], _ = e.node.Property("node." + name)
	}
	for name, value := range e.node.Attributes {
		all["attr."+name] = value
	}
	for name, value := range e.node.EffectiveMeta() {
		all["meta."+name] = value
	}
	return all
}

// cleanName replaces the characters that a variable's name may not have.
func cleanName(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' {
			return r
		}
		return '_'
	}, name)
}
