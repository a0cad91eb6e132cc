package agent

import (
	"bufio"
	"context"
	"io"
	"net"
	"slices"
	"strings"

	"caravan/model"
	"caravan/store"
)

func (h runnerHost) Previous(ctx context.Context, a *model.Alloc) (holder *model.Alloc, err error) {
	err = h.agent.store.Until(ctx, func(v *store.View) bool {
		holder = dataHolder(v, a)
		if holder == nil {
			return true
		}
		if node := v.Node(holder.Node); node == nil || node.Liveness == model.Unreachable {
			holder = nil
		}
		return holder == nil || holder.Ended()
	}, store.JobTopic(a.Job), store.KindLiveness.Topic())
	return holder, err
}

// dataHolder returns the nearest alloc before one that has, or may yet have, the data of their slot.
func dataHolder(v *store.View, a *model.Alloc) *model.Alloc {
	seen := map[model.AllocID]bool{}
	for a = v.Alloc(a.Previous); a != nil && !seen[a.ID]; a = v.Alloc(a.Previous) {
		if a.Report != nil && (a.Report.Live() || a.Report.HoldsData()) {
			return a
		}
		seen[a.ID] = true
	}
	return nil
}

func (h runnerHost) FetchData(ctx context.Context, previous *model.Alloc) (io.ReadCloser, error) {
	conn, err := h.agent.cluster.Open(ctx, previous.Node, dataService)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	_, err = io.WriteString(conn, string(previous.ID)+"\n")
	return conn, err
}

// serveData sends an ended alloc's data to its successor. A failure shows there as a stream that is cut short.
func (a *Agent) serveData(_ context.Context, conn net.Conn) {
	defer conn.Close()
	line, err := bufio.NewReaderSize(conn, 64).ReadSlice('\n')
	id := model.AllocID(strings.TrimSpace(string(line)))
	ended := store.Get(a.store, func(v *store.View) *model.Alloc { return v.Alloc(id) })
	if err != nil || ended == nil || ended.Node != a.ID() || !ended.Ended() {
		return
	}
	out := bufio.NewWriterSize(conn, 64<<10)
	if err = a.runners.Dir(id).Export(out, ended.GroupSpec().Tasks); err == nil {
		err = out.Flush()
	}
	if err != nil {
		a.log.Warn("cannot send an alloc's data to its successor", "alloc", id, "error", err)
	}
}

// awaited reports whether an ended alloc holds data that a successor, present or yet to be placed, is to take.
func awaited(v *store.View, ended *model.Alloc) bool {
	if ended == nil || !ended.Report.HoldsData() {
		return false
	}
	job := v.Job(ended.Job)
	if job == nil || job.Stopped {
		return false
	}
	if group := job.Group(ended.Group); group == nil || !group.Disk.Sticky && !group.Disk.Migrate {
		return false
	}
	heirs := slices.DeleteFunc(v.Allocs(ended.Job), func(a *model.Alloc) bool {
		holder := dataHolder(v, a)
		return holder == nil || holder.ID != ended.ID
	})
	if slices.ContainsFunc(heirs, func(a *model.Alloc) bool { return a.Report != nil && a.Report.HoldsData() }) {
		return false
	}
	switch ended.Cause() {
	case model.CauseFinished, model.CauseScaledDown, model.CauseDuplicate, model.CauseJobStopped:
		// Its slot has closed, unless something has been placed there since.
		return slices.ContainsFunc(heirs, func(a *model.Alloc) bool { return a.Listed() && !a.Ended() })
	default:
		return true
	}
}
