// Package taskenv works out a task's environment, and resolves the ${...} references in its settings.
package taskenv

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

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
	// Tokens holds the variables that carry the task's identities and its Vault token.
	Tokens map[string]string
	// Secrets holds the values of the task's secret blocks, as secret.NAME.KEY. They are not variables.
	Secrets map[string]string
	// Rendered holds the variables that the task's templates define.
	Rendered map[string]string
	// Inherited, if set, returns the variables that the task's driver adds, as NAME=value.
	Inherited func(*model.Task) []string
}

// Env is a task's environment.
type Env struct {
	vars    map[string]string
	secrets map[string]string
	node    *model.NodeState
	// inherited is asked only for a name that nothing else has, since it may have to read the node's list of users.
	inherited func() map[string]string
	err       error
}

// New returns the environment of a scope. Each of these overrides those before it, and may refer to them: what the
// driver adds, what Caravan sets, meta, and the env block. What templates define overrides them all.
func New(s Scope) Env {
	e := Env{vars: make(map[string]string, 32), secrets: s.Secrets, node: s.Node, inherited: inheritedBy(s)}
	e.describeAlloc(s)
	e.describePorts(s)
	if s.Task != nil {
		e.describeTask(s)
	}
	e.err = e.addJobsOwn(s.Alloc.Spec, s.Alloc.GroupSpec(), s.Task)
	maps.Copy(e.vars, s.Rendered)
	return e
}

// Err returns an error if the job's variables cannot all be resolved. The task must then not start.
func (e Env) Err() error { return e.err }

// Check returns the error that [Env.Err] would have on every node, so that a job can be refused when it is submitted.
func Check(job *model.Job, group *model.Group, task *model.Task) error {
	nowhere := &model.NodeState{Node: &model.Node{}, Control: &model.NodeControl{}}
	return Env{vars: map[string]string{}, node: nowhere, inherited: inheritedBy(Scope{})}.addJobsOwn(job, group, task)
}

// ConfigOn returns a task's config with those references resolved that are the same for all its allocs on a node.
func ConfigOn(node *model.NodeState, job *model.Job, group *model.Group, task *model.Task) json.RawMessage {
	if !bytes.Contains(task.Config, []byte("${")) {
		return task.Config
	}
	e := Env{vars: map[string]string{}, node: node, inherited: inheritedBy(Scope{})}
	e.vars["NOMAD_NAMESPACE"], e.vars["NOMAD_JOB_ID"], e.vars["NOMAD_JOB_NAME"] = job.Key.Namespace, job.Key.ID, job.Name
	e.vars["NOMAD_GROUP_NAME"], e.vars["NOMAD_TASK_NAME"], e.vars["NOMAD_DC"] = group.Name, task.Name, node.Datacenter
	_ = e.addJobsOwn(job, group, task) // what cannot be resolved stays as it is
	return e.ExpandConfig(task.Config)
}

func inheritedBy(s Scope) func() map[string]string {
	return sync.OnceValue(func() map[string]string {
		vars := map[string]string{}
		if s.Task != nil && s.Inherited != nil {
			for _, variable := range s.Inherited(s.Task) {
				name, value, _ := strings.Cut(variable, "=")
				vars[name] = value
			}
		}
		return vars
	})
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
	if builtin.Traits(task.Driver).OwnFiles {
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
	maps.Copy(e.vars, s.Tokens)
}

func (e Env) describePorts(s Scope) {
	for _, p := range s.Alloc.Report.Grant.Ports {
		label, inside := p.Label, p.Inside()
		// The port of another task has that task's name in front.
		if p.Task != "" && (s.Task == nil || p.Task != s.Task.Name) {
			label = p.Task + "_" + label
		}
		set := func(prefix, value string) { e.vars[cleanName(prefix+label)] = value }
		// Nomad leaves the label as it is in some names, which a shell cannot read if it has a dash. Those get both.
		setBoth := func(prefix, value string) {
			set(prefix, value)
			e.vars[prefix+label] = value
		}
		address := netip.AddrPortFrom(p.IP, uint16(p.Port)).String()
		set("NOMAD_IP_", p.IP.String())
		set("NOMAD_PORT_", strconv.Itoa(inside))
		set("NOMAD_ADDR_", address)
		setBoth("NOMAD_HOST_IP_", p.IP.String())
		set("NOMAD_HOST_PORT_", strconv.Itoa(p.Port))
		setBoth("NOMAD_HOST_ADDR_", address)
		setBoth("NOMAD_ALLOC_PORT_", strconv.Itoa(inside))
		if p.IP.Is4() {
			setBoth("NOMAD_IPv4_", p.IP.String())
		} else {
			setBoth("NOMAD_IPv6_", p.IP.String())
		}
		if s.Address.IsValid() {
			setBoth("NOMAD_ALLOC_INTERFACE_", "eth0")
			setBoth("NOMAD_ALLOC_IP_", s.Address.String())
			setBoth("NOMAD_ALLOC_ADDR_", netip.AddrPortFrom(s.Address, uint16(inside)).String())
		}
	}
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

// WithProperties returns all that the task will see, together with the node's properties, as templates read them.
func (e Env) WithProperties() map[string]string {
	all := maps.Clone(e.inherited())
	maps.Copy(all, e.vars)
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

// cleanName makes a name out of a port's label or a meta key. As in Nomad, it goes byte by byte.
func cleanName(name string) string {
	clean := []byte(name)
	for i, c := range clean {
		if isKept := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.'; !isKept {
			clean[i] = '_'
		}
	}
	return string(clean)
}
