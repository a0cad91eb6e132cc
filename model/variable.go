package model

import "time"

// PathMarks are what a variable's path may hold beside letters and digits.
const PathMarks = "-_~/"

// VariableKey names a variable.
type VariableKey struct {
	Namespace string
	Path      string
}

// Variable is a small set of secret values. It is encrypted at rest.
type Variable struct {
	Stamp

	Key      VariableKey
	Items    map[string]string
	Created  time.Time
	Modified time.Time
}

// Namespace is a separate space of job IDs, service names and variable paths.
type Namespace struct {
	Stamp

	Name        string
	Description string
	Meta        map[string]string
	// Deleted is set if the namespace was deleted while jobs that had ended were still in it. A namespace exists as
	// soon as a job names it, so without this record those jobs would bring it straight back.
	Deleted bool
}
