package jobspec

import (
	"encoding/json"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/jobspec/expr"
	"caravan/model"
)

// Limits on how many blocks of a kind a job may have.
const (
	maxGroups = 1000
	maxTasks  = 256 // in a group
	maxRules  = 256 // constraints, affinities and spreads together, in a job, group or task
)

// Drivers holds each driver that can run tasks.
type Drivers map[model.DriverName]Driver

// Driver is what a task is checked against.
type Driver struct {
	Traits      model.DriverTraits
	CheckConfig func(config json.RawMessage) (warnings []string, err error)
	// CheckTask may be nil.
	CheckTask TaskCheck
}

// Compile validates a job and fills in its defaults. It leaves job unchanged, but the result shares its maps.
// The error is a [Problems]. Revision, Version, Registered, SubmitTime and Submission are left for the caller.
func Compile(job *api.Job, drivers Drivers) (compiled *model.Job, warnings Problems, err error) {
	found := &findings{}
	at := found.root()
	if job == nil {
		at.errorf("", "there is no job")
	} else if source := canonical(job, at); source != nil {
		compiled = compileJob(source, drivers, at)
		for i, group := range compiled.Groups {
			if count := job.TaskGroups[i].Count; count != nil {
				group.SubmittedCount = new(*count)
			}
		}
		if checkSize(compiled, at) {
			checkRunnable(compiled, drivers, at)
			seal(compiled, source, at)
		}
	}
	if found.errors != nil {
		return nil, found.warnings, found.errors
	}
	return compiled, found.warnings, nil
}

// parent is what compiling a group needs to know about its job.
type parent struct {
	jobType model.JobType
	rules   placement
	drivers Drivers
}

func compileJob(in *api.Job, drivers Drivers, at place) *model.Job {
	job := &model.Job{
		Key:         model.JobKey{Namespace: *in.Namespace, ID: *in.ID},
		Name:        *in.Name,
		Type:        oneOf(at, "type", *in.Type, model.Service, model.Batch, model.System, model.SysBatch),
		Priority:    within(at, "priority", *in.Priority, 1, 100),
		Datacenters: in.Datacenters,
		NodePool:    *in.NodePool,
		Meta:        in.Meta,
		Stopped:     *in.Stop,
	}
	checkJobNames(job, at)
	checkJobFeatures(in, at)
	checkOwnSettings(job.Meta, at)
	job.Periodic = compilePeriodic(in.Periodic, job.Type, at.in("periodic"))
	job.Parameterized = compileParameterized(in.ParameterizedJob, job.Type, at.in("parameterized"))

	p := parent{jobType: job.Type, drivers: drivers}
	p.rules.add(in.Constraints, in.Affinities, in.Spreads, jobLevel, job.Type, at)
	if len(in.TaskGroups) == 0 || len(in.TaskGroups) > maxGroups {
		at.errorf("group", "a job needs from 1 to %d groups, not %d", maxGroups, len(in.TaskGroups))
		return job
	}
	names, meta := nameSet{}, digestOf(job.Meta)
	for _, source := range in.TaskGroups {
		here := at.named("group", *source.Name)
		names.add(here, "", *source.Name)
		group := compileGroup(source, p, here)
		checkData(job, group, here)
		group.Exclusive = job.PresumedData(group) != model.NoData
		group.RunDigest = runDigest(group, meta)
		job.Groups = append(job.Groups, group)
	}
	if err := job.CheckTotalCount(); err != nil {
		at.errorf("group", "%v", err)
	}
	return job
}

func checkJobNames(job *model.Job, at place) {
	checkName(at, "id", job.Key.ID)
	if strings.Contains(job.Key.ID, " ") {
		at.errorf("id", "%q cannot hold a space", job.Key.ID)
	}
	for _, marker := range []string{model.DispatchMarker, model.PeriodicMarker} {
		if strings.Contains(job.Key.ID, marker) {
			at.errorf("id", "%q cannot hold %q, which marks the jobs that another job launches", job.Key.ID, marker)
		}
	}
	if job.Name != job.Key.ID {
		checkName(at, "name", job.Name)
	}
	checkWord(at, "namespace", job.Key.Namespace, model.LabelMarks)
	checkWord(at, "node_pool", job.NodePool, model.LabelMarks)
	for _, datacenter := range job.Datacenters {
		if datacenter == "" {
			at.errorf("datacenters", `cannot hold an empty name; "*" means any`)
		}
	}
}

func checkJobFeatures(in *api.Job, at place) {
	at.refuse(in.Multiregion != nil, "multiregion", "a job in several regions", "submit it to each cluster")
	at.moot(*in.Region != model.Region, "region", "a cluster is one region, and the job runs in the one it is sent to")
	at.moot(*in.AllAtOnce, "all_at_once", "each node accepts its own allocs")
	at.moot(*in.ConsulNamespace != "", "ConsulNamespace", noConsul)
	at.moot(*in.VaultNamespace != "", "VaultNamespace", "name it in the vault block")
}

// seal gives a job its Source and Digest. Both leave out the counts and Stop, which change without a new file.
func seal(job *model.Job, source *api.Job, at place) {
	source.Stop = nil
	for _, group := range source.TaskGroups {
		group.Count = nil
	}
	var err error
	job.Source, err = json.Marshal(source)
	switch {
	case err != nil:
		at.errorf("", "the job cannot be written as JSON: %v", err)
	case len(job.Source) > MaxFileSize:
		at.errorf("", "the job is larger than %d KiB; fetch large content with an artifact", MaxFileSize>>10)
	case expr.JSONDepth(job.Source) >= expr.MaxDepth:
		at.errorf("", "the job is nested more than %d levels deep", expr.MaxDepth)
	}
	job.Digest = digestOf(source)
}
