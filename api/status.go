package api

import (
	"net/http"
	"sync"

	"caravan/api/internal/call"
	"caravan/api/internal/metrics"
	"caravan/api/internal/overview"
	"caravan/health"
	"caravan/model"
	"caravan/store"
)

// overview is a blocking query for the whole cluster as this node sees it.
func (s *Server) overview(c *call.Call) (*overview.Overview, error) {
	o, err := call.Query(c, s.store, []store.Topic{{}}, func(v *store.View) *overview.Overview {
		return overview.Gather(v, s.agent.ID(), s.agent.Now())
	})
	if err != nil {
		return nil, err
	}
	o.Standing, o.GC = s.agent.Cluster().Standing(), s.agent.GC().Status()
	return o, nil
}

func (s *Server) status(c *call.Call) error {
	o, err := s.overview(c)
	if err != nil {
		return err
	}
	return c.Reply(o.Status())
}

func (s *Server) hostStats(c *call.Call) error {
	stats, err := s.agent.Meter().Stats(c.Context())
	if err != nil {
		return err
	}
	c.SetIndex(s.index())
	return c.Reply(stats)
}

func (s *Server) metrics(c *call.Call) error {
	format := c.Text("format")
	if format != "" && format != "prometheus" {
		return model.Invalid.Errorf("the parameter format must be prometheus, or be left out for JSON, not %q", format)
	}
	o, err := s.overview(c)
	if err != nil {
		return err
	}
	// Both may have to watch for a while, so they do it at the same time.
	var host *health.HostStats
	var watching sync.WaitGroup
	watching.Go(func() { host, err = s.agent.Meter().Stats(c.Context()) })
	tasks := s.measure(c, o.Allocs...)
	watching.Wait()
	if err != nil {
		return err
	}
	set := metrics.Collect(o, host, tasks)
	if format == "" {
		return c.Reply(set.Summary(o.Now))
	}
	return c.Send(http.StatusOK, metrics.ContentType, set.Text())
}
