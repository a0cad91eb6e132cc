package model

import "time"

// Receipt says what a request did. It is stored along with the request's own writes, for as long as the request may be
// sent again, so that any steward can answer a repeat without carrying it out.
type Receipt struct {
	Stamp

	Request EvalID
	// Eval is the request's evaluation, if it has one.
	Eval      EvalID
	EvalIndex Index
	// Job is the job that the evaluation is for: for a dispatch or a launch, the child.
	Job      JobKey
	JobIndex Index
	// Counts explains each count that a submit did not simply take from the file, or that changed the live one.
	Counts []CountChoice
	// RevertsTo is the version that failing a deployment went back to.
	RevertsTo *uint64
	// Variable is set if the request left a variable with a value.
	Variable *VariableReceipt
}

// CountChoice says which count a group got, and why.
type CountChoice struct {
	Group  string
	Count  int
	Reason string
	// Routine is set if the count is the file's, and no other was live.
	Routine bool
}

// VariableReceipt tells of a variable all but its items, since a receipt is not encrypted.
type VariableReceipt struct {
	Key                      VariableKey
	CreateIndex, ModifyIndex Index
	Created, Modified        time.Time
}
