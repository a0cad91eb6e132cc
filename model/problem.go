package model

import (
	"encoding/json"
	"time"
)

type (
	// ProblemCode names a kind of problem. The codes are declared in package problem, and those of conditions in health.
	ProblemCode string
	// ProblemID is the same on every node, and for as long as the problem lasts.
	ProblemID string
)

// Problem is something that a person would want to know.
type Problem struct {
	ID   ProblemID
	Code ProblemCode
	// Critical is set if work is being refused or held. Otherwise the problem is a warning.
	Critical bool
	Subject  Subject
	Cause    string
	Remedy   string
	Since    time.Time

	// Alloc and Task, if set, name the task whose standard error may say more.
	Alloc AllocID
	Task  string
	// Occurrence tells one event from the next under the same ID, such as last night's failed backup from tonight's.
	// It is empty for a problem that cannot be acknowledged.
	Occurrence   string
	Acknowledged bool
}

// Severity returns "critical" or "warning".
func (p Problem) Severity() string {
	if p.Critical {
		return "critical"
	}
	return "warning"
}

// Subject is what a problem is about.
type Subject struct {
	// Name is for people, as in "job web", "node n2" or "cluster".
	Name string
	// Namespace is set for what lies in one. Job and Node are set where the subject is one.
	Namespace string
	Job       string
	Node      NodeID
}

// JobKey returns the job that is the subject. Its ID is empty if the subject is no job.
func (s Subject) JobKey() JobKey { return JobKey{Namespace: s.Namespace, ID: s.Job} }

// Acknowledgement says that a person knows of one occurrence of a problem. Any node may write it.
type Acknowledgement struct {
	Stamp

	Problem    ProblemID
	Occurrence string
}

// Failures is a task's latest series of failures. A run that lasts for SteadyRun ends the series.
type Failures struct {
	Count       int
	First, Last time.Time
	// LongestRun is the longest that the task ran between two of them.
	LongestRun time.Duration
	// Reason says how the last came about. OutOfMemory is set if that was why, with the bytes then in use if known.
	Reason      string
	OutOfMemory bool
	PeakMemory  uint64
}

// SteadyRun is how long a task must run for its next failure to have nothing to do with the last.
const SteadyRun = 10 * time.Minute

// After returns the series after one more failure, of a run that lasted so long. The receiver may be nil.
func (f *Failures) After(ran time.Duration, now time.Time) *Failures {
	if f == nil || ran >= SteadyRun {
		return &Failures{Count: 1, First: now, Last: now}
	}
	return &Failures{Count: f.Count + 1, First: f.First, Last: now, LongestRun: max(f.LongestRun, ran)}
}

// LostWrite keeps an acknowledged write that lost to one from the other side of a partition. The first node to see
// the two meet writes it. It is encrypted at rest.
type LostWrite struct {
	Stamp

	// ID comes from the losing write, so that nodes which see the same loss write the same record.
	ID      string
	Written time.Time
	// Deleted is set if what it lost to was a deletion.
	Deleted bool

	// Either the variable is set, with the items that were written, or the job.
	Variable VariableKey
	Items    map[string]string
	Job      JobKey
	// Source is the job as it was submitted, and Counts and Stopped are what may have changed since.
	Source  json.RawMessage
	Counts  map[string]int
	Stopped bool
}
