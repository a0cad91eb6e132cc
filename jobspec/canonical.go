package jobspec

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

// canonical returns a copy of a job with every default filled in, and without what only a server sets.
// It returns nil for a job that holds null in place of a block, or that is too large.
func canonical(submitted *api.Job, at place) *api.Job {
	if !checkSize(submitted, at) {
		return nil
	}
	job := submitted
	if hole := detach(reflect.ValueOf(&job).Elem()); hole != "" {
		at.errorf("", "%s holds a null; remove it", hole)
		return nil
	}
	if !checkNameSizes(job, at) {
		return nil
	}
	at.moot(valueOf(job.ParentID) != "", "ParentID", "only a launch or dispatch gives a job a parent")
	at.moot(len(job.Payload) > 0 || job.Dispatched || valueOf(job.DispatchIdempotencyToken) != "",
		"Payload", "only a dispatch gives a job a payload or token")
	at.moot(job.VersionTag != nil, "VersionTag", "tag a version once it has been submitted")
	forgetServerFields(job)

	job.Canonicalize()
	job.Namespace = new(cmp.Or(*job.Namespace, model.DefaultNamespace))
	job.Region = new(cmp.Or(*job.Region, model.Region))
	job.NodePool = new(cmp.Or(*job.NodePool, api.NodePoolDefault))
	job.Priority = new(cmp.Or(*job.Priority, api.JobDefaultPriority))
	if len(job.Datacenters) == 0 {
		job.Datacenters = []string{"*"}
	}
	if job.ParameterizedJob != nil {
		job.ParameterizedJob.Payload = cmp.Or(job.ParameterizedJob.Payload, string(model.PayloadOptional))
	}
	for _, group := range job.TaskGroups {
		if !completeGroup(group, *job.Name, at.named("group", *group.Name)) {
			return nil
		}
	}
	if !checkSize(job, at) {
		return nil
	}
	return job
}

func forgetServerFields(job *api.Job) {
	job.ParentID, job.Dispatched, job.DispatchIdempotencyToken, job.Payload = nil, false, nil, nil
	job.Status, job.StatusDescription, job.Stable, job.NomadTokenID = nil, nil, nil, nil
	job.Version, job.VersionTag, job.SubmitTime = nil, nil, nil
	job.CreateIndex, job.ModifyIndex, job.JobModifyIndex = nil, nil, nil
	for _, group := range job.TaskGroups {
		if s := group.Scaling; s != nil {
			s.ID, s.Namespace, s.Target, s.CreateIndex, s.ModifyIndex = "", "", nil, 0, 0
		}
	}
}

// completeGroup adds the defaults that Nomad's servers add after the API's Canonicalize, and says whether it could.
func completeGroup(group *api.TaskGroup, jobName string, at place) (ok bool) {
	for name, volume := range group.Volumes {
		volume.Name = name
	}
	completeNetworks(group.Networks)
	ok = completeServices(group.Services, jobName, *group.Name, "", at)
	for _, task := range group.Tasks {
		completeNetworks(task.Resources.Networks)
		ok = ok && completeServices(task.Services, jobName, *group.Name, task.Name, at.named("task", task.Name))
	}
	return ok
}

func completeNetworks(networks []*api.NetworkResource) {
	for _, network := range networks {
		for _, ports := range [][]api.Port{network.ReservedPorts, network.DynamicPorts} {
			for i := range ports {
				ports[i].HostNetwork = cmp.Or(ports[i].HostNetwork, model.DefaultHostNetwork)
			}
		}
	}
}

// completeServices resolves ${JOB} and its kin in the names of services. It stops at a name that is too long, as
// written or as resolved: each such reference can grow to many times its size, and each check copies the name.
func completeServices(services []*api.Service, job, group, task string, at place) (ok bool) {
	for i, service := range services {
		if len(service.Name) <= maxName && hasReference(service.Name) {
			base := strings.TrimSuffix(job+"-"+group+"-"+task, "-")
			service.Name = strings.NewReplacer("${JOB}", job, "${TASKGROUP}", group, "${TASK}", task, "${BASE}", base).
				Replace(service.Name)
		}
		if !nameFits(at.nth("service", i), "name", service.Name) {
			return false
		}
	}
	return true
}

// detach replaces all that a value refers to with copies. Free-form values and maps of text stay shared, since
// nothing changes them. It returns the name of a list or map of blocks in which it found a null.
func detach(v reflect.Value) (hole string) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && v.Elem().Kind() == reflect.Struct {
			fresh := reflect.New(v.Type().Elem())
			fresh.Elem().Set(v.Elem())
			v.Set(fresh)
			return detach(fresh.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			hole = cmp.Or(hole, detach(v.Field(i)))
		}
	case reflect.Slice:
		if v.Len() > 0 {
			v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
			for i := range v.Len() {
				hole = cmp.Or(hole, detachElement(v.Index(i)))
			}
		}
	case reflect.Map:
		if v.Len() > 0 && v.Type().Elem().Kind() == reflect.Pointer {
			fresh := reflect.MakeMap(v.Type())
			for key, shared := range v.Seq2() {
				element := reflect.New(shared.Type()).Elem()
				element.Set(shared)
				hole = cmp.Or(hole, detachElement(element))
				fresh.SetMapIndex(key, element)
			}
			v.Set(fresh)
		}
	default:
	}
	return hole
}

func detachElement(v reflect.Value) (hole string) {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return "a list of " + v.Type().Elem().Name()
	}
	return detach(v)
}
