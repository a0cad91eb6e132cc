package api

import (
	"cmp"
	"slices"
	"strings"

	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/jobspec"
	"caravan/model"
	"caravan/store"
)

// shareHandlers let jobs read variables beyond their own.
type shareHandlers struct{ *backend }

func (h shareHandlers) listShares(c *call.Call) error {
	shares, err := call.Query(c, h.store, topicsOf(store.KindShare), (*store.View).Shares)
	if err != nil {
		return err
	}
	shares = slices.DeleteFunc(shares, func(s *model.Share) bool {
		return !c.Covers(s.Job.Namespace) || !c.Caller.MayRead(model.VariableKey{Namespace: s.Job.Namespace, Path: s.Prefix})
	})
	describe := func(s *model.Share) wire.Share {
		return wire.Share{Namespace: s.Job.Namespace, Job: s.Job.ID, Prefix: s.Prefix, Created: s.Created}
	}
	return call.ReplyPage(c, render.Each(shares, describe), func(s wire.Share) call.Key {
		return call.Key{Namespace: s.Namespace, ID: s.Prefix + " " + s.Job}
	})
}

// askedShare returns the share that a call names, if the caller may make or remove it.
func (h shareHandlers) askedShare(c *call.Call) (*model.Share, error) {
	share := &model.Share{
		Job: model.JobKey{Namespace: c.Namespace(), ID: c.Text("job")}, Prefix: strings.Trim(c.ID, "/"), Created: h.agent.Now(),
	}
	if err := jobspec.CheckJobID(share.Job.ID); err != nil {
		return nil, model.Invalid.Errorf("a share needs the ID of a job: %v", err)
	}
	if parent := share.Job.Family(); parent != share.Job {
		return nil, model.Invalid.Errorf("a launched job has the shares of its parent: name the job %q", parent.ID)
	}
	return share, cmp.Or(checkVariablePath(share.Prefix), c.Caller.NeedToShare(h.store, share.Job))
}

func (h shareHandlers) putShare(c *call.Call) error {
	share, err := h.askedShare(c)
	if err != nil {
		return err
	}
	// A node of the first release would let any deploy token write what is shared with a raw_exec job.
	if err := h.agent.NeedAllUpgraded("a share"); err != nil {
		return err
	}
	return h.write(c, func(tx *store.Tx) error {
		if tx.Share(share.Job, share.Prefix) == nil {
			tx.PutAsked(share)
		}
		return nil
	})
}

func (h shareHandlers) deleteShare(c *call.Call) error {
	asked, err := h.askedShare(c)
	if err != nil {
		return err
	}
	name := "a share of " + asked.Prefix + " with job " + asked.Job.ID
	share, err := lookUpNow(h.backend, c, name, topicsOf(store.KindShare), func(v *store.View) *model.Share {
		return v.Share(asked.Job, asked.Prefix)
	})
	if err != nil {
		return err
	}
	return h.write(c, func(tx *store.Tx) error {
		tx.Delete(share)
		return nil
	})
}
