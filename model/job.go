package model

import (
	"encoding/json"
	"time"
)

// JobType says how a job's allocs are placed and whether they are meant to end.
type JobType string

// The job types.
const (
	Service  JobType = "service"
	Batch    JobType = "batch"
	System   JobType = "system"
	SysBatch JobType = "sysbatch"
)

// Finishes reports whether a task that exits with 0 is done, rather than in need of a restart.
func (t JobType) Finishes() bool { return t == Batch || t == SysBatch }

// PerNode reports whether the job runs on every node that matches, rather than Count times.
func (t JobType) PerNode() bool { return t == System || t == SysBatch }

// Job is one version of a job, validated and with every default and inherited setting filled in.
// Its CreateIndex is when this version was made, which Nomad's API calls JobModifyIndex.
type Job struct {
	Stamp

	Key      JobKey
	Revision RevisionID
	Version  uint64
	// Base is set on a version that scaling has made, and that is stored as its counts alone. It names the version that
	// has all the rest.
	Base RevisionID

	Name          string
	Type          JobType
	Priority      int
	Datacenters   []string // may hold * wildcards
	NodePool      string
	Meta          map[string]string
	Groups        []*Group
	Periodic      *Periodic
	Parameterized *Parameterized

	// Digest covers all that the author wrote except the counts.
	Digest Digest
	// Source is the canonical job in the JSON of Nomad's API, for read-back and diffs. The fields below, the
	// key, name, meta and counts may have changed since, and take precedence over what it says.
	Source json.RawMessage
	// Submission is the file as the author wrote it, if the client sent it along.
	Submission *Submission

	Parent     string    // the ID of the periodic or parameterized job that launched this one
	Dispatch   *Dispatch // set on the children of a parameterized job
	Registered Index     // when version 0 was made
	// Run is the version with which the job was last changed or started again. Scaling goes on with the same run.
	Run        uint64
	SubmitTime time.Time
	Stopped    bool
	Stable     bool // a deployment of this version succeeded
	Tag        *VersionTag
	// Finished is set on a batch or sysbatch job that was restored from a snapshot.
	Finished *FinishedWork
}

// Group returns the group of that name, or nil.
func (j *Job) Group(name string) *Group {
	for _, g := range j.Groups {
		if g.Name == name {
			return g
		}
	}
	return nil
}

// ParentKey returns the key of the job that launched this one. Its ID is empty if none did.
func (j *Job) ParentKey() JobKey { return JobKey{Namespace: j.Key.Namespace, ID: j.Parent} }

// Launches reports whether the job only launches children, and has no allocs itself.
func (j *Job) Launches() bool { return j.Periodic != nil || j.TakesDispatch() }

// TakesDispatch reports whether the job is parameterized and is not itself the result of a dispatch.
func (j *Job) TakesDispatch() bool { return j.Parameterized != nil && j.Dispatch == nil }

// Periodic is a job's schedule.
type Periodic struct {
	Enabled         bool
	Crons           []string
	TimeZone        string
	ProhibitOverlap bool
}

// PayloadRule says whether a dispatch carries a payload.
type PayloadRule string

// The payload rules.
const (
	PayloadOptional  PayloadRule = "optional"
	PayloadRequired  PayloadRule = "required"
	PayloadForbidden PayloadRule = "forbidden"
)

// Parameterized says what a dispatch must and may supply.
type Parameterized struct {
	Payload      PayloadRule
	MetaRequired []string
	MetaOptional []string
}

// Dispatch is what one dispatch supplied, apart from the values of its meta, which are in the child's own.
type Dispatch struct {
	Payload          []byte
	IdempotencyToken string
	// OmittedMeta has the optional keys that it did not supply. What the child has under those is a default.
	OmittedMeta []string
}

// Submission is a job file and the variables that it was read with.
type Submission struct {
	Source        string
	Format        string
	VariableFlags map[string]string
	Variables     string
}

// VersionTag names a version and keeps it from being collected.
type VersionTag struct {
	Name        string
	Description string
	Time        time.Time
}
