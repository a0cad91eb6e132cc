package api

import (
	"caravan/api/internal/call"
	"caravan/api/wire"
	"caravan/gc"
	"caravan/model"
)

// gcHandlers collect garbage on request.
type gcHandlers struct{ *backend }

func (h gcHandlers) collect(c *call.Call, request gc.Request) error {
	if _, err := h.agent.GC().Collect(c.Context(), request); err != nil {
		return err
	}
	return c.Done()
}

func (h gcHandlers) collectNode(c *call.Call) error { return h.collect(c, gc.Request{}) }

func (h gcHandlers) collectAlloc(c *call.Call, a *model.Alloc) error {
	return h.collect(c, gc.Request{Alloc: a.ID})
}

func (h gcHandlers) collectRecords(c *call.Call) error {
	if err := h.agent.Jobs().Collect(c.Context()); err != nil {
		return err
	}
	return h.written(c, struct{}{})
}

// reconcileSummaries has nothing to repair: a summary is counted afresh for each request.
func reconcileSummaries(c *call.Call) error { return c.Done() }

func (h gcHandlers) collectWithProgress(c *call.Call) error {
	request, err := call.Decode[wire.GCRequest](c)
	if err != nil {
		return err
	}
	stream, err := c.Stream(call.JSON)
	if err != nil {
		return err
	}
	report := gcReport{stream: stream}
	result, err := h.agent.GC().Collect(c.Context(), gc.Request{DryRun: request.DryRun, Progress: func(soFar gc.Result) {
		report.send(soFar, wire.GCEvent{Progress: progressOf(soFar)})
	}})
	if err != nil {
		report.send(result, wire.GCEvent{Error: err.Error()})
	} else {
		report.send(result, wire.GCEvent{Done: progressOf(result)})
	}
	return report.err
}

// gcReport writes the stream of one collection.
type gcReport struct {
	stream *call.Stream
	listed int   // how many of the items have been sent
	err    error // of the latest write
}

// send sends the items that are new in a result, and then an event.
func (r *gcReport) send(result gc.Result, event wire.GCEvent) {
	for ; r.listed < len(result.Items); r.listed++ {
		item := result.Items[r.listed]
		line := wire.GCItem{Kind: "alloc", ID: string(item.Alloc), Name: item.Description, Reason: string(item.Reason), Bytes: item.Bytes}
		if item.Alloc == "" {
			line.Kind = "driver data"
		}
		r.err = r.stream.Send(wire.GCEvent{Item: &line})
	}
	r.err = r.stream.Send(event)
}

func progressOf(result gc.Result) *wire.GCProgress {
	return &wire.GCProgress{Remaining: result.Backlog, Files: result.FilesDeleted, FreedBytes: result.BytesFreed}
}
