// Package template renders a task's templates, in the language of consul-template, and keeps them up to date.
package template

import (
	"context"
	"errors"

	"caravan/model"
)

// Task is what templates know about the task that they are for.
type Task struct {
	Workload
	// AllocDir is the alloc's folder. The task's own is the one in it that has the task's name.
	AllocDir string
	// Env is what the env function reads: the task's environment, and the node's properties under the names
	// that interpolation uses, such as attr.cpu.arch.
	Env map[string]string
	// UID and GID own the files whose templates name no owner. Nil leaves them to the agent's user.
	UID, GID *int
}

// Set manages the templates of one task. Its methods are for one goroutine at a time, except Env.
type Set struct{}

// New returns the set of a task's templates. Their Source and Destination must be interpolated already.
func New(task Task, specs []model.Template, source Source) *Set { return &Set{} }

// Render brings every file up to date, and returns the templates whose files it had to write. While values
// are missing it blocks, and calls waiting whenever the list of them changes.
func (s *Set) Render(ctx context.Context, waiting func(missing []string)) ([]model.Template, error) {
	return nil, errors.ErrUnsupported
}

// Resume is Render for a task that runs already: it never blocks, and leaves alone the files of templates
// that say once or that miss a value.
func (s *Set) Resume(ctx context.Context) ([]model.Template, error) {
	return nil, errors.ErrUnsupported
}

// Live reports whether any template can still change, so that Next is worth calling.
func (s *Set) Live() bool { return false }

// Next blocks until a change in the cluster has changed some files, and returns their templates.
func (s *Set) Next(ctx context.Context) ([]model.Template, error) { return nil, errors.ErrUnsupported }

// Env returns the variables that the templates with env = true define.
func (s *Set) Env() map[string]string { return nil }

// Close ends the set's subscriptions.
func (s *Set) Close() {}
