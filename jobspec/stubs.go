package jobspec

import (
	"encoding/json"
	"errors"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

// MaxFileSize is the size in bytes of the largest job file or variable file.
const MaxFileSize = 4 << 20

// Options holds what a job file is read with.
type Options struct {
	// Vars holds the NAME=VALUE of each -var flag. They take precedence over VarFiles, and those over Environ.
	Vars []string
	// VarFiles holds the content of each -var-file. A later one takes precedence.
	VarFiles []VarFile
	// Environ is the environment, as os.Environ gives it. Only NOMAD_VAR_* entries count.
	Environ []string
	// Sandbox is for files from callers of the API: no file can be read, and the limit on work is tighter.
	Sandbox bool
}

// VarFile is a file of values for a job's variables.
type VarFile struct {
	Name   string
	Source []byte
}

// File is a job file that has been read.
type File struct {
	// Job is as the file gives it, without defaults.
	Job *api.Job
	// Submission is the file and its variables, to send along with the job.
	Submission *api.JobSubmission
}

// Parse reads a job file in HCL or JSON. Functions such as file() start from the folder of name.
func Parse(name string, source []byte, opts Options) (*File, error) { return nil, errors.ErrUnsupported }

// Compile is like the function [Compile], but each problem has its file and line.
func (f *File) Compile(drivers Drivers) (*model.Job, Problems, error) { return Compile(f.Job, drivers) }

// DecodeJSON reads a job in JSON, bare or wrapped in {"Job": ...}. It refuses fields that it does not know.
func DecodeJSON(source []byte) (*api.Job, error) { return nil, errors.ErrUnsupported }

// Drivers holds, for each driver that can run tasks, the check of a task's config.
type Drivers map[model.DriverName]func(config json.RawMessage) (warnings []string, err error)

// Compile validates a job and fills in its defaults. It leaves job unchanged. The error is a [Problems].
// Revision, Version, Registered, SubmitTime and Submission are left for the caller.
func Compile(job *api.Job, drivers Drivers) (compiled *model.Job, warnings Problems, err error) {
	return nil, nil, errors.ErrUnsupported
}

// ReadBack returns a job as the API serves it. Status is left for the caller, as is a ModifyIndex that
// covers more than the job's own record.
func ReadBack(job *model.Job) (*api.Job, error) { return nil, errors.ErrUnsupported }

// Redact overwrites the registry passwords in a job.
func Redact(job *api.Job) {}

// Diff compares two jobs that came from [ReadBack]. Either may be nil. Registry passwords never show.
func Diff(before, after *api.Job) *api.JobDiff { return nil }
