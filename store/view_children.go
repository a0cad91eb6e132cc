package store

import (
	"slices"

	"caravan/model"
)

// dispatchKey is what a repeated dispatch has in common with the first.
type dispatchKey struct {
	parent model.JobKey
	token  string
}

func dispatchKeyOf(child *model.Job) (dispatchKey, bool) {
	if child.Dispatch == nil || child.Dispatch.IdempotencyToken == "" {
		return dispatchKey{}, false
	}
	return dispatchKey{child.ParentKey(), child.Dispatch.IdempotencyToken}, true
}

func (v *View) listChild(entry *jobEntry) {
	child := entry.current
	assign(&v.job(child.ParentKey()).children, child.Key, entry)
	if key, ok := dispatchKeyOf(child); ok {
		v.dispatched[key] = append(v.dispatched[key], child)
	}
}

func (v *View) unlistChild(child *model.Job) {
	delete(v.job(child.ParentKey()).children, child.Key)
	v.prune(child.ParentKey())
	if key, ok := dispatchKeyOf(child); ok {
		v.dispatched[key] = slices.DeleteFunc(v.dispatched[key], func(other *model.Job) bool { return other == child })
		if len(v.dispatched[key]) == 0 {
			delete(v.dispatched, key)
		}
	}
}

// Children lists the jobs that a periodic or parameterized job has launched.
func (v *View) Children(parent model.JobKey) []*model.Job {
	return currentVersions(v.peek(parent).children)
}

// ChildCount returns how many jobs Children would list.
func (v *View) ChildCount(parent model.JobKey) int { return len(v.peek(parent).children) }

// Dispatched returns a child that was dispatched with an idempotency token, or nil.
func (v *View) Dispatched(parent model.JobKey, token string) *model.Job {
	if children := v.dispatched[dispatchKey{parent, token}]; len(children) > 0 {
		return children[0]
	}
	return nil
}
