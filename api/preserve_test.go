package api

import (
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
)

func TestPreserveResourcesKeepsThoseOfTheTasksThatExist(t *testing.T) {
	n := start(t, 1)[0]
	submit := func(script string, memory int, tasks ...string) nomad.Job {
		request := registration(t, shellFile("work", script, parts{job: "type = \"batch\"\nparameterized {}"}))
		request.PreserveResources = true
		group := request.Job.TaskGroups[0]
		group.Tasks[0].Resources.MemoryMB = &memory
		for _, name := range tasks {
			task := *group.Tasks[0]
			task.Name = name
			group.Tasks, group.EphemeralDisk = append(group.Tasks, &task), nil
		}
		put[wire.RegisterResponse](n.client, "/v1/jobs", request)
		return get[nomad.Job](n.client, "/v1/job/work")
	}
	memory := func(job nomad.Job, task int) int { return *job.TaskGroups[0].Tasks[task].Resources.MemoryMB }

	equal(t, "a new job's memory", memory(submit("true", 40), 0), 40)
	equal(t, "the version after a change of resources alone", *submit("true", 50).Version, 0)
	job := submit("false", 60, "added")
	equal(t, "the version", *job.Version, 1)
	equal(t, "the old task's memory", memory(job, 0), 40)
	equal(t, "the new task's memory", memory(job, 1), 60)
}

func TestADispatchSetsItsChildsPriority(t *testing.T) {
	n := start(t, 1)[0]
	n.run(shellFile("work", "true", parts{job: "type = \"batch\"\nparameterized {}"}))
	reply := put[nomad.JobDispatchResponse](n.client, "/v1/job/work/dispatch", nomad.JobDispatchRequest{Priority: 70})
	equal(t, "the child's priority", *get[nomad.Job](n.client, "/v1/job/"+reply.DispatchedJobID).Priority, 70)
	equal(t, "the evaluation's priority", get[nomad.Evaluation](n.client, "/v1/evaluation/"+reply.EvalID).Priority, 70)
	equal(t, "the parent's priority", *get[nomad.Job](n.client, "/v1/job/work").Priority, 50)
}
