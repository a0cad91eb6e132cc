package agent

import (
	"context"
	"errors"
	"net"
	"time"

	"caravan/alloc"
	"caravan/alloc/template"
	"caravan/model"
)

// runnerHost is the agent as runners need it.
type runnerHost struct{ agent *Agent }

func (h runnerHost) State() *model.NodeState      { return h.agent.state() }
func (h runnerHost) Publish(report *model.Report) { h.agent.admission.Publish(report) }

func (h runnerHost) Templates(job model.JobKey) template.Source {
	return jobTemplateSource{h.agent.templates, job}
}

func (h runnerHost) Sync(ctx context.Context, id model.AllocID) error {
	return h.agent.store.SyncThrough(ctx, &model.Report{Alloc: id})
}

func (h runnerHost) AwaitStorage(ctx context.Context, request alloc.StorageRequest) {
	h.agent.data.AwaitMounts(ctx, request)
}

func (h runnerHost) OpenStorage(ctx context.Context, request alloc.StorageRequest) (alloc.OpenedStorage, error) {
	return h.agent.data.Open(ctx, request)
}

func (h runnerHost) CloseStorage(id model.AllocID, cause model.Cause) { h.agent.data.Close(id, cause) }

// acceptPause is the wait after a failed accept, as when descriptors have run out.
const acceptPause = 100 * time.Millisecond

func (h runnerHost) ServeTaskAPI(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		switch conn, err := listener.Accept(); {
		case err == nil:
			h.agent.taskConns.deliver(ctx, conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptPause)
		}
	}
}
