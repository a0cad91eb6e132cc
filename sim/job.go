package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"caravan/jobspec"
	"caravan/model"
)

// Job describes a job of one group with one task.
type Job struct {
	Name string
	Type model.JobType // a service unless it says otherwise
	// Count is one if left out.
	Count int
	// Edition stands for the task's settings: another one needs new allocs.
	Edition  int
	MemoryMB int
	// Priority is 50 if left out.
	Priority int
	// RunsFor is how long the task takes to finish, or zero if it never does. Lingers is how long it takes to die.
	RunsFor, Lingers time.Duration
	// Storage, if set, is where the task keeps rows.
	Storage Storage
	// InJob, InGroup and InTask are further lines for those blocks.
	InJob, InGroup, InTask string
}

// group is the name of every job's group.
const group = "g"

// Failures are not retried in place and are always rescheduled, so that each shows, and none is the end of its slot.
const (
	jobFile = `job %q {
  type = %q
  %s
  group "g" {
    count = %d
    %s
    restart {
      attempts = 0
      mode     = "fail"
    }
    task "t" {
      driver       = "raw_exec"
      kill_timeout = "2s"
      config {
        edition    = %d
        runs_ms    = %d
        lingers_ms = %d
        storage    = %q
      }
      %s
      resources { memory = %d }
    }
  }
}`
	rescheduleBlock = `reschedule {
  attempts       = 0
  unlimited      = true
  delay          = "5s"
  delay_function = "constant"
}`
	migrateBlock = `migrate { min_healthy_time = "1s" }`
	updateBlock  = `update { min_healthy_time = "1s" }`
)

// launches reports whether the job is periodic or parameterized.
func (j Job) launches() bool {
	return strings.Contains(j.InJob, "periodic {") || strings.Contains(j.InJob, "parameterized {")
}

func keyOf(job string) model.JobKey { return model.JobKey{Namespace: model.DefaultNamespace, ID: job} }

func (j Job) compile() (*model.Job, error) {
	volume, mount := j.Storage.lines(j.Name)
	jobType, lines := cmp.Or(j.Type, model.Service), []string{j.InGroup, volume}
	if !jobType.PerNode() {
		lines = append(lines, rescheduleBlock)
	}
	if jobType == model.Service && !strings.Contains(j.InGroup, "migrate {") {
		lines = append(lines, migrateBlock)
	}
	if !jobType.Finishes() && !strings.Contains(j.InGroup, "update {") {
		lines = append(lines, updateBlock)
	}
	if j.Priority != 0 {
		j.InJob += fmt.Sprintf("\npriority = %d", j.Priority)
	}
	source := fmt.Sprintf(jobFile, j.Name, jobType, j.InJob, cmp.Or(j.Count, 1), strings.Join(lines, "\n"),
		j.Edition, j.RunsFor.Milliseconds(), j.Lingers.Milliseconds(), j.Storage, mount+"\n"+j.InTask, cmp.Or(j.MemoryMB, 100))
	file, err := jobspec.Parse(j.Name+".nomad.hcl", []byte(source), jobspec.Options{Sandbox: true})
	if err != nil {
		return nil, err
	}
	job, _, err := file.Compile(jobspec.Drivers{model.RawExec: {Traits: model.DriverTraits{Mounts: true}, CheckConfig: func(config json.RawMessage) ([]string, error) {
		return nil, json.Unmarshal(config, new(program))
	}}})
	return job, err
}

// editionOf returns the edition of a compiled job.
func editionOf(job *model.Job) int { return programOf(job).Edition }

func programOf(job *model.Job) (p program) {
	json.Unmarshal(job.Group(group).Tasks[0].Config, &p) //nolint:errcheck // Compiling has tried it.
	return p
}
