package api

import (
	"io"
	"sync"

	"caravan/api/internal/call"
	"caravan/api/internal/metrics"
	"caravan/api/internal/overview"
	"caravan/health"
	"caravan/model"
	"caravan/store"
)

// statusHandlers sum up the cluster and this node, for people and for Prometheus.
type statusHandlers struct {
	*backend

	meter taskMeter
}

// overview is a blocking query for the whole cluster as this node sees it.
func (h statusHandlers) overview(c *call.Call) (*overview.Overview, error) {
	if err := c.Await(h.store, store.Topic{}); err != nil {
		return nil, err
	}
	standing := h.agent.Cluster().Standing()
	o := call.Read(c, h.store, []store.Topic{{}}, func(v *store.View) *overview.Overview {
		return overview.Gather(v, standing, h.agent.ID(), h.agent.Now())
	})
	o.GC = h.agent.GC().Status()
	o.Narrow(c.Caller)
	return o, nil
}

func (h statusHandlers) status(c *call.Call) error {
	o, err := h.overview(c)
	if err != nil {
		return err
	}
	return c.Reply(o.Status())
}

func (h statusHandlers) hostStats(c *call.Call) error {
	stats, err := h.agent.Meter().Stats(c.Context())
	if err != nil {
		return err
	}
	c.SetIndex(h.index())
	return c.Reply(stats)
}

func (h statusHandlers) metrics(c *call.Call) error {
	format := c.Text("format")
	if format != "" && format != "prometheus" {
		return model.Invalid.Errorf("the parameter format must be prometheus, or be left out for JSON, not %q", format)
	}
	o, err := h.overview(c)
	if err != nil {
		return err
	}
	h.store.Read(o.AddLastSuccesses)
	// Both may have to watch for a while, so they do it at the same time.
	var host *health.HostStats
	var watching sync.WaitGroup
	watching.Go(func() { host, err = h.agent.Meter().Stats(c.Context()) })
	tasks := h.meter.measure(c, o.Allocs...)
	watching.Wait()
	if err != nil {
		return err
	}
	set, now := metrics.Collect(o, host, tasks), o.Now
	if format == "" {
		return c.ReplyLong(func(w io.Writer) error { return set.WriteJSON(w, now) })
	}
	return c.SendLong(metrics.ContentType(), set.WriteText)
}
