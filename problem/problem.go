// Package problem finds whatever a person would want to know about the cluster.
//
// [Find] is a pure function of the state and the time. The status, `job why`, the dashboard, the metrics and the alerts
// all show its result, so they agree with each other, and on every node. Nothing has to clear a problem: it is simply
// no longer found.
//
// To add a kind of problem, declare it in codes.go, call finder.add where its cause is seen, and list it in docs/health.md.
package problem

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"caravan/internal/times"
	"caravan/model"
)

// State is what Find reads of the store's view.
type State interface {
	Nodes() []*model.NodeState
	Node(model.NodeID) *model.NodeState
	Jobs() []*model.Job
	Job(model.JobKey) *model.Job
	Children(model.JobKey) []*model.Job
	Ledger(model.JobKey) *model.Ledger
	Ticks(model.JobKey) []*model.Tick
	Deployments(model.JobKey) []*model.Deployment // the latest first
	Allocs(model.JobKey) []*model.Alloc
	Alloc(model.AllocID) *model.Alloc
	LostWrites() []*model.LostWrite
	Receivers() []*model.Receiver
	DeliveryFailure(model.ReceiverID) *model.DeliveryFailure
	Acknowledgement(model.ProblemID) *model.Acknowledgement
}

// Findings is the result of Find.
type Findings struct {
	// Problems has the worst first, and those that have been acknowledged last.
	Problems []model.Problem
	// Next is when the problems may change although the state does not. It is zero for never.
	Next time.Time
}

// Open returns the problems that nobody has acknowledged.
func (f Findings) Open() []model.Problem {
	if at := slices.IndexFunc(f.Problems, func(p model.Problem) bool { return p.Acknowledged }); at >= 0 {
		return f.Problems[:at]
	}
	return f.Problems
}

// Find returns the cluster's problems. Majority says whether the node that asks is on a side that has one.
func Find(state State, majority bool, now time.Time) Findings {
	f := newFinder(state, now)
	f.nodes(majority)
	for _, job := range state.Jobs() {
		f.job(job)
	}
	f.lostWrites()
	f.receivers()
	return f.findings()
}

// OfJob returns what Find does about one job. The problems of a launch are shown under its parent.
func OfJob(state State, job *model.Job, now time.Time) []model.Problem {
	f := newFinder(state, now)
	f.job(job)
	for _, child := range state.Children(job.Key) {
		f.job(child)
	}
	if job.Parent != "" {
		f.batchOutcome(job, f.subjectOf(job))
	}
	f.lostWrites()
	return slices.DeleteFunc(f.findings().Problems, func(p model.Problem) bool { return p.Subject != f.subjectOf(job) })
}

// finder gathers problems.
type finder struct {
	state State
	now   time.Time
	found map[model.ProblemID]*finding
	next  time.Time
}

// finding is a problem, and how many allocs or launches besides the one that it names have the same.
type finding struct {
	model.Problem
	part   string
	others int
}

// complete returns the problem with what its code declares.
func (found *finding) complete() model.Problem {
	p := found.Problem
	if declared, ok := declarationOf(p.Code); ok {
		_, name, _ := strings.Cut(p.Subject.Name, " ")
		words := strings.NewReplacer("JOB", jobArguments(p.Subject.JobKey()), "NAME", name, "PROBLEM", string(p.ID), "PART", model.Short(found.part))
		p.Critical, p.Remedy = declared.critical, cmp.Or(p.Remedy, words.Replace(declared.remedy))
	}
	if found.others > 0 {
		p.Cause += fmt.Sprintf(" (and %d more like it)", found.others)
	}
	return p
}

func newFinder(state State, now time.Time) *finder {
	return &finder{state: state, now: now, found: map[model.ProblemID]*finding{}}
}

// idOf names a problem. The part, such as a group, tells apart those of one code and one subject.
func idOf(code model.ProblemCode, subject model.Subject, part string) model.ProblemID {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", code, cmp.Or(string(subject.Node), subject.Name), part))
	return model.ProblemID(hex.EncodeToString(sum[:6]))
}

// add notes a problem. A hundred replicas that crash alike are one problem, which names the first of them.
func (f *finder) add(part string, p model.Problem) {
	p.ID = idOf(p.Code, p.Subject, part)
	held := f.found[p.ID]
	if held == nil {
		f.found[p.ID] = &finding{Problem: p, part: part}
		return
	}
	held.others++
	if cmp.Or(p.Since.Compare(held.Since), cmp.Compare(p.Cause, held.Cause), cmp.Compare(p.Alloc, held.Alloc)) < 0 {
		held.Problem = p
	}
}

func jobArguments(job model.JobKey) string {
	if job.Namespace == model.DefaultNamespace {
		return job.ID
	}
	return "-namespace=" + job.Namespace + " " + job.ID
}

// reached reports whether a time has come. If it has not, the problems are due to be found again then.
func (f *finder) reached(at time.Time) bool {
	if !f.now.Before(at) {
		return true
	}
	f.next = times.Earliest(f.next, at)
	return false
}

func (f *finder) acknowledged(id model.ProblemID, occurrence string) bool {
	known := f.state.Acknowledgement(id)
	return known != nil && occurrence != "" && known.Occurrence == occurrence
}

func (f *finder) findings() Findings {
	problems := make([]model.Problem, 0, len(f.found))
	for _, found := range f.found {
		p := found.complete()
		p.Acknowledged = f.acknowledged(p.ID, p.Occurrence)
		problems = append(problems, p)
	}
	slices.SortFunc(problems, func(a, b model.Problem) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Subject.Name, b.Subject.Name), cmp.Compare(a.ID, b.ID))
	})
	return Findings{Problems: problems, Next: f.next}
}

// rank is lowest for the worst. Within one severity the order is that of the declarations, and conditions come last.
func rank(p model.Problem) int {
	const step = len(declarations) + 1
	rank := slices.IndexFunc(declarations[:], func(d declaration) bool { return d.code == p.Code })
	if rank < 0 {
		rank = len(declarations)
	}
	if !p.Critical {
		rank += step
	}
	if p.Acknowledged {
		rank += 2 * step
	}
	return rank
}

func (f *finder) nodeName(id model.NodeID) string {
	if node := f.state.Node(id); node != nil {
		return node.Name
	}
	return model.Short(id)
}

// written returns when a record was last changed. It is the same on every node.
func written(stamp model.Stamp) time.Time { return time.UnixMicro(int64(stamp.ModifyIndex)) }

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }
