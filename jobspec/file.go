package jobspec

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/nomad/api"

	"caravan/internal/text"
	"caravan/jobspec/expr"
	"caravan/jobspec/hcljob"
	"caravan/model"
)

// Limits on size, in bytes.
const (
	// MaxFileSize is for a job file together with its variables, and for a compiled job's Source.
	MaxFileSize = 4 << 20
	// MaxSandboxSize takes its place for [Options.Sandbox]: parsing can take some hundred bytes of memory for each.
	MaxSandboxSize = 512 << 10
)

// Options holds what a job file is read with.
type Options struct {
	// Vars holds the NAME=VALUE of each -var flag. They take precedence over VarFiles, and those over Environ.
	Vars []string
	// VarFiles holds the content of each -var-file. A later one takes precedence.
	VarFiles []VarFile
	// Environ is the environment, as os.Environ gives it. Only NOMAD_VAR_* entries count.
	Environ []string
	// AllowUndeclared lets Vars and VarFiles name variables that the job does not declare. Those are skipped.
	AllowUndeclared bool
	// Sandbox is for files from callers of the API: no file can be read, and the limits are tighter.
	Sandbox bool
}

// VarFile is a file of values for a job's variables, in HCL or JSON.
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

	positions positions
	warnings  Problems
}

// Parse reads a job file in HCL or JSON. Functions such as file() start from the folder of name.
// The error is a [Problems].
func Parse(name string, source []byte, opts Options) (*File, error) {
	if problems := opts.checkSize(name, source); problems != nil {
		return nil, problems
	}
	decoded, problems := decodeText(name, source)
	if problems != nil {
		return nil, problems
	}
	parse := parseHCL
	if expr.IsJSON(decoded) {
		parse = parseJSON
	}
	file, err := parse(name, decoded, opts)
	if err != nil {
		return nil, err
	}
	// The caller may fill the defaults in and send the job on, without compiling it. That has to be safe.
	found := &findings{}
	if opts.Sandbox && canonical(file.Job, found.root()) == nil {
		return nil, file.positions.locate(found.errors)
	}
	return file, nil
}

func parseHCL(name string, source []byte, opts Options) (*File, error) {
	inputs, err := opts.inputs()
	if err != nil {
		return nil, err
	}
	result, diags := hcljob.Read(opts.evaluator(name), hcljob.Source{Name: name, Text: source}, inputs)
	if diags.HasErrors() {
		return nil, describe(diags, name, source)
	}
	submission := &api.JobSubmission{Source: string(source), Format: "hcl2", VariableFlags: result.Flags}
	for _, file := range inputs.Files {
		submission.Variables += string(file.Text) + "\n"
	}
	return &File{result.Job, submission, result.Positions, describe(diags, name, source)}, nil
}

func parseJSON(name string, source []byte, opts Options) (*File, error) {
	if len(opts.Vars)+len(opts.VarFiles) > 0 {
		return nil, Problems{{Position: name, Message: "a job in JSON has no variables; leave out -var and -var-file"}}
	}
	job, warnings, problems := decodeJSON(name, source)
	if problems != nil {
		return nil, problems
	}
	return &File{job, &api.JobSubmission{Source: string(source), Format: "json"}, positions{"": {Filename: name}}, warnings}, nil
}

// Compile is like the function [Compile], but each problem has its file and line.
func (f *File) Compile(drivers Drivers) (*model.Job, Problems, error) {
	job, warnings, err := Compile(f.Job, drivers)
	warnings = slices.Concat(f.warnings, f.positions.locate(warnings))
	if problems, ok := errors.AsType[Problems](err); ok {
		err = f.positions.locate(problems)
	}
	return job, warnings, err
}

// decodeText is [text.Decode], with its error as a problem.
func decodeText(name string, source []byte) ([]byte, Problems) {
	decoded, err := text.Decode(name, source)
	if err != nil {
		return nil, Problems{{Message: err.Error()}}
	}
	return decoded, nil
}

func (o Options) checkSize(name string, source []byte) Problems {
	size, limit := len(source), MaxFileSize
	if o.Sandbox {
		limit = MaxSandboxSize
	}
	for _, file := range o.VarFiles {
		size += len(file.Source)
	}
	for _, flag := range o.Vars {
		size += len(flag)
	}
	if size <= limit {
		return nil
	}
	return Problems{{Position: name, Message: fmt.Sprintf(
		"the file and its variables are larger than %d KiB; fetch large content with an artifact", limit>>10)}}
}

func (o Options) evaluator(name string) *expr.Evaluator {
	if o.Sandbox {
		return expr.NewSandbox()
	}
	return expr.New(filepath.Dir(name))
}

func (o Options) inputs() (hcljob.Inputs, error) {
	inputs := hcljob.Inputs{Environment: map[string]string{}, Flags: map[string]string{}, AllowUndeclared: o.AllowUndeclared}
	for _, entry := range o.Environ {
		if assignment, ours := strings.CutPrefix(entry, "NOMAD_VAR_"); ours {
			name, value, _ := strings.Cut(assignment, "=")
			inputs.Environment[name] = value
		}
	}
	for _, file := range o.VarFiles {
		decoded, problems := decodeText(file.Name, file.Source)
		if problems != nil {
			return inputs, problems
		}
		inputs.Files = append(inputs.Files, hcljob.Source{Name: file.Name, Text: decoded})
	}
	for _, flag := range o.Vars {
		name, value, found := strings.Cut(flag, "=")
		if !found {
			return inputs, Problems{{Message: fmt.Sprintf("-var %s has no value; write -var %[1]s=VALUE", flag)}}
		}
		inputs.Flags[name] = value
	}
	return inputs, nil
}

// describe turns HCL's diagnostics into problems that quote the offending line of the job file. The lines of its
// variables are not quoted, since they may hold secrets.
func describe(diags hcl.Diagnostics, name string, source []byte) Problems {
	var problems Problems
	for _, diag := range diags {
		p := Problem{Message: diag.Summary}
		if diag.Detail != "" {
			p.Message += ": " + diag.Detail
		}
		if where := diag.Subject; where != nil {
			p.Position = position(*where)
			if where.Filename == name {
				p.Excerpt = excerpt(source, where.Start.Byte)
			}
		}
		problems = append(problems, p)
	}
	return problems
}
