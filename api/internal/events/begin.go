package events

import (
	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/render"
	"caravan/catalog"
	"caravan/model"
	"caravan/store"
)

// begin sorts all that exists into what the subscriber is taken to know, and what it has missed since the index
// that it gave.
func (f *Feed) begin(v *store.View) {
	interest := f.options.Interest
	for _, job := range v.Jobs() {
		if interest.covers(nomad.TopicJob, job.Key.Namespace) {
			f.beginJob(render.Current(v, job, f.options.Now()))
		}
		if interest.covers(nomad.TopicEvaluation, job.Key.Namespace) {
			f.beginBlocked(render.Blocked(v, job))
		}
	}
	if interest.has(nomad.TopicService) {
		// An instance also comes back with its node, or when another fails, so its own index does not say whether it is news.
		anyMissed := f.missed(v.Index(store.KindCatalog.Topic()))
		for _, e := range catalog.Routable(v.Catalog().All()) {
			if anyMissed {
				f.note(serviceSubject(e.Alloc.Job.Namespace, e.Name))
			} else if interest.covers(nomad.TopicService, e.Alloc.Job.Namespace) {
				f.services.Assume(e)
			}
		}
	}
	if interest.has(nomad.TopicNodePool) {
		f.pools = render.Pools(v)
		if f.options.Since > 0 { // a pool has no index, so any may be news
			clear(f.pools)
			f.note(subject{topic: nomad.TopicNodePool})
		}
	}
	for _, token := range v.Tokens() {
		f.tokens[token.ID] = token
	}
	if f.options.Since > 0 {
		f.noteMissedRecords(v)
	}
}

func (f *Feed) missed(index model.Index) bool { return f.options.Since > 0 && index >= f.options.Since }

func (f *Feed) beginJob(job render.JobVersion) {
	if f.missed(job.Modified) {
		f.note(subject{topic: nomad.TopicJob, job: job.Key})
		job.Status = "" // which differs from every status
	}
	if !f.missed(job.CreateIndex) {
		f.jobs[job.Key] = job
	}
}

func (f *Feed) beginBlocked(eval *model.Evaluation) {
	switch {
	case eval == nil:
	case f.missed(eval.ModifyIndex):
		f.note(subject{topic: nomad.TopicEvaluation, job: eval.Job})
	default:
		f.blocked[eval.Job] = eval
	}
}

func (f *Feed) noteMissedRecords(v *store.View) {
	noteIfMissed := func(index model.Index, s subject) {
		if f.missed(index) {
			f.note(s)
		}
	}
	for _, n := range render.Nodes(v) {
		index := render.NodeIndex(n)
		if n.Liveness != model.Reachable { // no record says when it went silent
			index = f.options.Since
		}
		noteIfMissed(index, subject{topic: nomad.TopicNode, id: string(n.ID)})
	}
	for _, token := range v.Tokens() {
		noteIfMissed(token.ModifyIndex, subject{topic: topicToken, id: string(token.ID)})
	}
	for _, e := range v.AllEvaluations() {
		noteIfMissed(e.ModifyIndex, subject{nomad.TopicEvaluation, e.Job, string(e.ID)})
	}
	for _, d := range v.AllDeployments() {
		noteIfMissed(d.ModifyIndex, subject{nomad.TopicDeployment, d.Job, string(d.ID)})
	}
	for _, a := range render.Allocs(v, v.AllAllocs(), f.options.Now()) {
		index := a.Changed
		if a.Silence > 0 { // it may have turned lost at any time, with no record to say when
			index = f.options.Since
		}
		noteIfMissed(index, subject{nomad.TopicAllocation, a.Job, string(a.ID)})
	}
}
