package agent

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net"
	"strings"

	"caravan/alloc/template"
	"caravan/model"
	"caravan/store"
)

// runnerHost is the agent as runners need it.
type runnerHost struct{ agent *Agent }

func (h runnerHost) State() *model.NodeState      { return h.agent.state() }
func (h runnerHost) Publish(report *model.Report) { h.agent.admission.Publish(report) }
func (h runnerHost) Templates() template.Source   { return h.agent.templates }

func (h runnerHost) Sync(ctx context.Context, id model.AllocID) error {
	return h.agent.store.SyncThrough(ctx, &model.Report{Alloc: id})
}

func (h runnerHost) Previous(ctx context.Context, a *model.Alloc) (holder *model.Alloc, err error) {
	err = h.agent.store.Until(ctx, func(v *store.View) bool {
		if holder = dataHolder(v, a); holder == nil {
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

// A task's token is its alloc, its name and a code for both, so it needs no record and ends with the alloc.
const taskTokenPrefix = "task."

func (h runnerHost) TaskToken(a *model.Alloc, task string) string {
	return h.agent.taskToken(a.ID, task)
}

func (a *Agent) taskToken(id model.AllocID, task string) string {
	subject := taskTokenPrefix + string(id) + "." + base64.RawURLEncoding.EncodeToString([]byte(task))
	return subject + "." + base64.RawURLEncoding.EncodeToString(a.taskMAC(subject))
}

func (a *Agent) taskMAC(subject string) []byte {
	mac := hmac.New(sha256.New, a.parts.Secret)
	mac.Write([]byte(subject))
	return mac.Sum(nil)
}

// TaskOf returns the task that a token was made for, as long as its alloc is live on this node.
func (a *Agent) TaskOf(token string) (live *model.Alloc, task string, ok bool) {
	parts := strings.Split(strings.TrimPrefix(token, taskTokenPrefix), ".")
	if len(parts) != 3 {
		return nil, "", false
	}
	id := model.AllocID(parts[0])
	name, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || !hmac.Equal([]byte(token), []byte(a.taskToken(id, string(name)))) {
		return nil, "", false
	}
	live = store.Get(a.store, func(v *store.View) *model.Alloc { return v.Alloc(id) })
	if live == nil || live.Report == nil || !live.Report.Live() {
		return nil, "", false
	}
	return live, string(name), true
}

func (h runnerHost) ServeTaskAPI(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		h.agent.taskConns.deliver(ctx, conn)
	}
}
