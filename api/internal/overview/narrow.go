package overview

import (
	"slices"

	"caravan/api/internal/access"
	"caravan/api/internal/render"
	"caravan/model"
)

// Narrow takes out all that a reader may not see. A problem that is in no namespace may name jobs of any, so it goes
// unless the reader sees them all.
func (o *Overview) Narrow(reader access.Caller) {
	hidden := func(namespace string) bool { return !reader.May(access.ReadJobs, namespace) }
	hiddenAlloc := func(a *model.Alloc) bool { return hidden(a.Job.Namespace) }
	o.Self, o.Nodes = reader.ShownNode(o.Self), render.Each(o.Nodes, reader.ShownNode)
	o.Allocs, o.waitingForData = slices.DeleteFunc(o.Allocs, hiddenAlloc), slices.DeleteFunc(o.waitingForData, hiddenAlloc)
	o.Jobs = slices.DeleteFunc(o.Jobs, func(j Job) bool { return hidden(j.Key.Namespace) })
	o.Problems = slices.DeleteFunc(o.Problems, func(p model.Problem) bool { return hidden(p.Subject.Namespace) })
}
