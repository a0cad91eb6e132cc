package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"

	"caravan/agent/steward"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/internal/retry"
	"caravan/jobspec"
	"caravan/model"
	"caravan/store"
)

// submitHandlers take a job as it was written: they parse, validate, plan and register it.
type submitHandlers struct {
	*backend

	// parsing counts the bytes of the jobs that are being read, up to maxParsing.
	parsing *semaphore.Weighted
}

// maxParsing is the size from which a job is read with no other beside it. The worst jobs take some hundred bytes of
// memory for each of their own before they can be refused, so a few at once would end the agent.
const maxParsing = 256 << 10

// awaitTurn waits until a job of some size may be read, and returns the function that ends its turn.
func (h submitHandlers) awaitTurn(c *call.Call, size int) (done func(), err error) {
	weight := int64(min(size, maxParsing))
	return func() { h.parsing.Release(weight) }, h.parsing.Acquire(c.Context(), weight)
}

const (
	// maxJobBody leaves room for a job, and for the file that it came from.
	maxJobBody = 2 * jobspec.MaxFileSize
	// maxSubmission bounds the file that is kept with each version, on every node.
	maxSubmission = 1 << 20
)

// jobRequest is the body of a register, a plan or a validation. The job stays raw for package jobspec, which
// refuses the fields that it does not know.
type jobRequest struct {
	wire.RegisterRequest

	Job  json.RawMessage
	Diff bool
}

func readJobRequest(c *call.Call) (*jobRequest, error) {
	request, err := call.DecodeUpTo[jobRequest](c, maxJobBody)
	switch {
	case err != nil:
		return nil, err
	case len(request.Job) == 0 || string(request.Job) == "null":
		return nil, model.Invalid.Errorf(`the request has no job; send {"Job": {...}}`)
	}
	return &request, nil
}

// compile returns the job of a request. It goes into the namespace that the call was authorized for. Its tasks
// get the resources that they have in the version resourcesOf, unless that is nil.
func (h submitHandlers) compile(c *call.Call, r *jobRequest, resourcesOf *model.Job) (*model.Job, jobspec.Problems, error) {
	done, err := h.awaitTurn(c, len(r.Job))
	if err != nil {
		return nil, nil, err
	}
	defer done()
	job, err := jobspec.DecodeJSON(r.Job)
	if err != nil {
		return nil, nil, err
	}
	job.Namespace = new(c.Namespace())
	if resourcesOf != nil {
		if err := preserveResources(job, resourcesOf); err != nil {
			return nil, nil, err
		}
	}
	// Nomad's CLI sends a job's own region with this and every later request, so no region is refused. The job draws
	// a warning.
	if region := cmp.Or(c.Text("region"), r.Region); region != "" && region != model.Region {
		job.Region = &region
	}
	compiled, warnings, err := jobspec.Compile(job, h.agent.DriverChecks())
	if err != nil {
		return nil, nil, err
	}
	if err := h.agent.CheckUpgraded(compiled); err != nil {
		return nil, nil, err
	}
	if c.ID != "" && c.ID != compiled.Key.ID {
		return nil, nil, model.Invalid.Errorf("the URL names the job %q, but the body holds %q", c.ID, compiled.Key.ID)
	}
	return compiled, append(warnings, r.warnings()...), nil
}

func (r *jobRequest) warnings() (warnings jobspec.Problems) {
	warnIf := func(holds bool, message string) {
		if holds {
			warnings = append(warnings, jobspec.Problem{Message: message})
		}
	}
	warnIf(r.EvalPriority != 0, "the evaluation's priority has no effect: Caravan has no queue of evaluations")
	warnIf(r.PolicyOverride, "the policy override has no effect: Caravan has no Sentinel policies")
	warnIf(r.Submission != nil && !r.keepsSubmission(),
		fmt.Sprintf("the job's file is not kept with it, because it is over %d KiB", maxSubmission>>10))
	return warnings
}

func (r *jobRequest) keepsSubmission() bool {
	if r.Submission == nil {
		return false
	}
	size := len(r.Submission.Source) + len(r.Submission.Variables)
	for name, value := range r.Submission.VariableFlags {
		size += len(name) + len(value)
	}
	return size <= maxSubmission
}

// prepare returns what a request asks of the job's steward.
func (h submitHandlers) prepare(c *call.Call, r *jobRequest) (*steward.Submit, jobspec.Problems, error) {
	job, warnings, err := h.compile(c, r, nil)
	if err != nil {
		return nil, nil, err
	}
	submit := &steward.Submit{
		Job: job, PreserveCounts: r.PreserveCounts, PreserveGroups: r.PreserveGroups, ResetCounts: r.ResetCounts,
	}
	if r.PreserveResources {
		// The index keeps a version that is submitted meanwhile from losing its resources to those of the one before.
		submit.CheckIndex = new(model.Index(0))
		if current := store.Get(h.agent.Store(), func(v *store.View) *model.Job { return v.Job(job.Key) }); current != nil {
			submit.CheckIndex = new(current.CreateIndex)
			submit.Job, warnings, err = h.compile(c, r, current)
		}
	}
	if r.EnforceIndex {
		submit.CheckIndex = new(model.Index(r.JobModifyIndex))
	}
	return submit, warnings, err
}

func (h submitHandlers) submit(c *call.Call, r *jobRequest) (steward.Receipt, jobspec.Problems, error) {
	submit, warnings, err := h.prepare(c, r)
	if err != nil {
		return steward.Receipt{}, nil, err
	}
	if err := c.Caller.NeedRawExec("submitting this job", submit.Job.Groups...); err != nil {
		return steward.Receipt{}, nil, err
	}
	if r.keepsSubmission() {
		submit.Job.Submission = (*model.Submission)(r.Submission)
	}
	receipt, err := h.agent.Jobs().Do(c.Context(), steward.Request{Job: submit.Job.Key, Submit: submit})
	return receipt, warnings, err
}

func (h submitHandlers) register(c *call.Call) error {
	request, err := readJobRequest(c)
	if err != nil {
		return err
	}
	receipt, warnings, err := h.submit(c, request)
	// The version whose resources were to be preserved has been followed by another, as by an autoscaler.
	for tries := 1; isConflict(err) && request.PreserveResources && !request.EnforceIndex && tries < preserveTries; tries++ {
		if err := retry.Sleep(c.Context(), preservePause); err != nil {
			return err
		}
		receipt, warnings, err = h.submit(c, request)
	}
	if isConflict(err) && request.EnforceIndex {
		// Nomad's CLI knows a stale -check-index by these words.
		return model.Conflict.Errorf("%s %d: %s", nomad.RegisterEnforceIndexErrPrefix, request.JobModifyIndex, err)
	} else if err != nil {
		return err
	}
	reply := wire.RegisterResponse{JobRegisterResponse: registered(receipt), Counts: countChoices(receipt.Counts)}
	reply.Warnings = warnings.String()
	return h.written(c, reply)
}

func registered(receipt steward.Receipt) nomad.JobRegisterResponse {
	return nomad.JobRegisterResponse{
		EvalID: string(receipt.Eval), EvalCreateIndex: uint64(receipt.EvalIndex), JobModifyIndex: uint64(receipt.JobIndex),
	}
}

func countChoices(choices []model.CountChoice) []wire.CountChoice {
	return render.Each(choices, func(choice model.CountChoice) wire.CountChoice { return wire.CountChoice(choice) })
}

// validateJob answers 200 for an invalid job too, as Nomad does: the verdict is in the body.
func (h submitHandlers) validateJob(c *call.Call) error {
	request, err := readJobRequest(c)
	if err != nil {
		return err
	}
	_, warnings, err := h.compile(c, request, nil)
	reply := nomad.JobValidateResponse{DriverConfigValidated: true, Warnings: warnings.String()}
	if err != nil {
		reply.Error, reply.ValidationErrors = err.Error(), []string{err.Error()}
	}
	if problems, ok := errors.AsType[jobspec.Problems](err); ok {
		reply.ValidationErrors = render.Each(problems, jobspec.Problem.String)
	}
	return c.Reply(reply)
}

func (h submitHandlers) parseJob(c *call.Call) error {
	request, err := call.DecodeUpTo[nomad.JobsParseRequest](c, 4*jobspec.MaxSandboxSize)
	if err != nil {
		return err
	}
	if request.JobHCL == "" {
		return model.Invalid.Errorf(`the request has no job file; send {"JobHCL": "..."}`)
	}
	done, err := h.awaitTurn(c, maxParsing) // with its loops, the smallest file can take as much as the largest
	if err != nil {
		return err
	}
	defer done()
	options := jobspec.Options{Sandbox: true}
	if request.Variables != "" {
		options.VarFiles = []jobspec.VarFile{{Name: "variables.hcl", Source: []byte(request.Variables)}}
	}
	file, err := jobspec.Parse("input.hcl", []byte(request.JobHCL), options)
	if err != nil {
		return model.Invalid.Errorf("%v", err)
	}
	if request.Canonicalize {
		file.Job.Canonicalize()
	}
	return c.Reply(file.Job)
}
