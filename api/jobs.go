package api

import (
	"io"
	"slices"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/model"
	"caravan/store"
)

// jobHandlers read jobs, their versions, and why they are as they are.
type jobHandlers struct{ *backend }

func (h jobHandlers) listJobs(c *call.Call) error {
	return h.replyJobs(c, func(*model.Job) bool { return true })
}

func (h jobHandlers) replyJobs(c *call.Call, wanted func(*model.Job) bool) error {
	now, withMeta := h.agent.Now(), c.Flag("meta", false)
	gather := func(v *store.View) (jobs []*render.Job) {
		for _, job := range v.Jobs() {
			if c.Covers(job.Key.Namespace) && c.HasPrefix(job.Key.ID) && wanted(job) {
				jobs = append(jobs, render.GatherJob(v, job, now))
			}
		}
		return jobs
	}
	key := func(j *render.Job) call.Key { return call.Key{Namespace: j.Key.Namespace, ID: j.Key.ID} }
	// A filter must not be a way to guess a password, so it sees the job as the caller would.
	full := func(j *render.Job) any {
		job, _ := j.Full(c.Caller.SeesPasswords())
		return job
	}
	jobs, err := call.QueryPage(c, h.store, &h.cursors, jobsTopics(), gather, key, full)
	if err != nil {
		return err
	}
	return call.ReplyList(c, jobs, func(j *render.Job) *render.JobStub {
		stub := j.Stub(withMeta)
		stub.Meta = access.Shown(c.Caller, stub.Meta)
		return stub
	})
}

func (h jobHandlers) gatherJob(c *call.Call) (*render.Job, error) {
	now := h.agent.Now()
	return lookUpJob(h.backend, c, func(v *store.View, job *model.Job) *render.Job { return render.GatherJob(v, job, now) })
}

func (h jobHandlers) readJob(c *call.Call) error {
	job, err := h.gatherJob(c)
	if err != nil {
		return err
	}
	return c.ReplyLong(func(w io.Writer) error { return h.encoder.WriteJob(w, job.JobVersion, c.Caller.SeesPasswords()) })
}

func (h jobHandlers) jobActions(c *call.Call) error {
	job, err := h.findJob(c)
	if err != nil {
		return err
	}
	return c.Reply(access.Shown(c.Caller, render.Actions(job)))
}

// history is a job's versions, the newest first, and which of them is current.
type history struct {
	current  render.JobVersion
	versions []*model.Job
}

func (b *backend) findHistory(c *call.Call) (*history, error) {
	now := b.agent.Now()
	return lookUpJob(b, c, func(v *store.View, job *model.Job) *history {
		return &history{render.Current(v, job, now), v.Versions(job.Key)}
	})
}

// numbered returns the versions with a number: two, if they were made on both sides of a partition.
func (past *history) numbered(number uint64) ([]*model.Job, error) {
	found := slices.DeleteFunc(slices.Clone(past.versions), func(j *model.Job) bool { return j.Version != number })
	if len(found) == 0 {
		return nil, model.NotFound.Errorf("version %d of job %s not found", number, past.current.Key)
	}
	return found, nil
}

// baseline returns the version that the call wants all others compared with, or nil for each one's predecessor.
func (past *history) baseline(c *call.Call) (*model.Job, error) {
	if tag := c.Text("diff_tag"); tag != "" {
		at := slices.IndexFunc(past.versions, func(j *model.Job) bool { return j.Tag != nil && j.Tag.Name == tag })
		if at < 0 {
			return nil, model.NotFound.Errorf("tag %q of job %s not found", tag, past.current.Key)
		}
		return past.versions[at], nil
	}
	if c.Text("diff_version") == "" {
		return nil, nil
	}
	found, err := past.numbered(c.Number("diff_version"))
	if err != nil {
		return nil, err
	}
	return found[0], c.Err()
}

type comparison struct{ before, after *model.Job }

// comparisons pairs each version with the baseline or, if there is none, with its predecessor.
func (past *history) comparisons(baseline *model.Job) (pairs []comparison) {
	for i, version := range past.versions {
		if baseline != nil {
			pairs = append(pairs, comparison{baseline, version})
		} else if i+1 < len(past.versions) {
			pairs = append(pairs, comparison{past.versions[i+1], version})
		}
	}
	return pairs
}

func (h jobHandlers) jobVersions(c *call.Call) error {
	withDiffs := c.Flag("diffs", false)
	past, err := h.findHistory(c)
	if err != nil {
		return err
	}
	baseline, err := past.baseline(c)
	if err != nil {
		return err
	}
	var diffs []comparison
	if withDiffs {
		diffs = past.comparisons(baseline)
	}
	passwords := c.Caller.SeesPasswords()
	writeVersion := func(w io.Writer, version *model.Job) error {
		if version.Revision == past.current.Revision {
			return h.encoder.WriteJob(w, past.current, passwords)
		}
		return h.encoder.WriteJob(w, render.Earlier(version), passwords)
	}
	writeDiff := func(w io.Writer, pair comparison) error {
		diff, err := diffJobs(pair.before, pair.after, passwords)
		if err != nil {
			return err
		}
		return call.WriteJSON(w, diff)
	}
	return c.ReplyLong(func(w io.Writer) error {
		if err := call.WriteArray(w, `{"Versions":[`, past.versions, writeVersion, "],"); err != nil {
			return err
		}
		if diffs == nil { // as Nomad answers
			_, err := io.WriteString(w, `"Diffs":null}`)
			return err
		}
		return call.WriteArray(w, `"Diffs":[`, diffs, writeDiff, "]}")
	})
}

func (h jobHandlers) jobSubmission(c *call.Call) error {
	number := c.Number("version")
	past, err := h.findHistory(c)
	if err != nil {
		return err
	}
	if c.Text("version") == "" {
		number = past.current.Version
	}
	found, err := past.numbered(number)
	if err != nil {
		return err
	}
	if found[0].Submission == nil {
		return model.NotFound.Errorf("job source not found: version %d was submitted without its file", number)
	}
	return c.Reply(found[0].Submission)
}

func (h jobHandlers) poolJobs(c *call.Call) error {
	return h.replyJobs(c, func(job *model.Job) bool { return job.NodePool == c.ID })
}
