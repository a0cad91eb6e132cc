package docker

import (
	"fmt"
	"hash/crc32"
	"path"
	"strings"

	"caravan/drivers"
	"caravan/model"
)

// A container is this node's to adopt or remove if, and only if, labelNode holds the node's ID.
const (
	labelPrefix = "caravan."
	labelNode   = labelPrefix + "node"
	labelAlloc  = labelPrefix + "alloc"
	labelTask   = labelPrefix + "task"

	// nomadLabelPrefix starts the labels that log shippers and dashboards know from Nomad.
	nomadLabelPrefix = "com.hashicorp.nomad."
	// allocIDLabel must be asked for by name. A Nomad on the same engine takes a container that has it for a stray of its
	// own, and removes it.
	allocIDLabel = "alloc_id"
)

// labelFacts is what the extra_labels setting can put on a container.
type labelFacts struct {
	node model.NodeID
	task drivers.TaskSpec
}

func (f labelFacts) byName() map[string]string {
	return map[string]string{
		allocIDLabel:      string(f.task.ID.Alloc),
		"job_name":        f.env("NOMAD_JOB_NAME"),
		"job_id":          f.task.Job.ID,
		"parent_job_id":   f.env("NOMAD_JOB_PARENT_ID"),
		"task_group_name": f.task.Group,
		"task_name":       f.task.ID.Name,
		"namespace":       f.task.Job.Namespace,
		"node_name":       f.task.NodeName,
		"node_id":         string(f.node),
	}
}

func (f labelFacts) env(name string) string {
	for _, entry := range f.task.Env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// extraLabels returns the labels whose names match any of the glob patterns.
func extraLabels(patterns []string, facts labelFacts) map[string]string {
	labels := map[string]string{}
	for _, pattern := range patterns {
		for name, value := range facts.byName() {
			matched, _ := path.Match(pattern, name)
			if pattern == name || matched && name != allocIDLabel {
				labels[nomadLabelPrefix+name] = value
			}
		}
	}
	return labels
}

// containerName returns TASK-ALLOC, which jobs rely on to name a sibling. A task's name that the engine
// would refuse is changed, with a checksum to keep it apart from the others.
func containerName(id drivers.TaskID) string {
	name := strings.TrimLeft(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("_.-", r) {
			return r
		}
		return '_'
	}, id.Name), "_.-")
	if name != id.Name || len(name) > 128 {
		name = fmt.Sprintf("%.128s%08x", name, crc32.ChecksumIEEE([]byte(id.Name)))
	}
	return name + "-" + string(id.Alloc)
}

// holderName returns the name of the container that holds an alloc's network namespace.
func holderName(alloc model.AllocID) string { return string(alloc) + "-network" }
