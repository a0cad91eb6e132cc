package api

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
	"slices"
	"time"

	"caravan/agent/data"
	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// dataHandlers list, delete, export and import copies of data of any kind.
type dataHandlers struct{ relay }

// copyFinder returns the copy that a call's path names.
type copyFinder func(*call.Call) (*model.Copy, error)

// copyHandler answers a call about a copy.
type copyHandler func(*call.Call, *model.Copy) error

func (b *backend) findCopy(c *call.Call) (*model.Copy, error) {
	return lookUpNow(b, c, "data "+c.ID, dataTopics(), func(v *store.View) *model.Copy { return v.Inventory().Copy(model.CopyID(c.ID)) })
}

// ofData is the scope of a copy or a volume, whose ID is unique in the cluster.
func ofData(find copyFinder) scope {
	return func(c *call.Call) (string, error) {
		found, err := find(c)
		if err != nil {
			return "", err
		}
		return found.Namespace(), nil
	}
}

func (h dataHandlers) listData(c *call.Call) error {
	measure, nodeID := c.Flag("sizes", false), model.NodeID(c.Text("node_id"))
	var copies []*model.Copy
	list, err := call.Query(c, h.store, append(dataTopics(), store.KindJob.Topic()), func(v *store.View) []wire.Data {
		inventory := v.Inventory()
		copies = slices.DeleteFunc(slices.Clone(inventory.Copies), func(one *model.Copy) bool {
			// A node that is gone for good will never say that it has carried a deletion out.
			gone := inventory.Deleting(one) && v.Node(one.Node).Control.Forgotten
			return gone || !c.Covers(one.Namespace()) || !c.HasPrefix(string(one.ID)) || cmp.Or(nodeID, one.Node) != one.Node
		})
		return render.Each(copies, func(one *model.Copy) wire.Data { return render.Data(v, inventory, one) })
	})
	if err != nil {
		return err
	}
	if measure {
		sizes := h.agent.MeasureData(c.Context(), copies)
		for i := range list {
			if size, known := sizes[list[i].ID]; known {
				list[i].Bytes = &size
			}
		}
	}
	return call.ReplyPage(c, list, func(d wire.Data) call.Key { return call.Key{Namespace: d.Namespace, ID: string(d.ID)} })
}

// deleteData has the copy's own node take the order if it can, since only that one knows for sure that it is not in use.
func (h dataHandlers) deleteData(find copyFinder) handler {
	return func(c *call.Call) error {
		found, err := find(c)
		if err != nil {
			return err
		}
		if found.Node != h.agent.ID() && !c.Caller.Relayed && h.node(found.Node).Liveness == model.Reachable {
			defer h.agent.Cluster().CatchUp(c.Context()) // the caller's next list is to show it
			return h.forward(c, found.Node)
		}
		done, err := h.agent.DeleteData(c.Context(), found)
		if err != nil {
			return err
		}
		return h.written(c, wire.Deleted{Done: done})
	}
}

// onCopyNode has a call answered by the node of the copy that it names. Its body may be of any size.
func (h dataHandlers) onCopyNode(handle copyHandler) handler {
	return func(c *call.Call) error {
		found, err := h.findCopy(c)
		if err != nil {
			return err
		}
		if c.Request.ContentLength != 0 {
			c.Request.Body = upload{c.Request.Body, http.NewResponseController(c.Writer)}
		}
		if found.Node != h.agent.ID() {
			return h.forwardAsItComes(c, found.Node)
		}
		return handle(c, found)
	}
}

// upload is a body that may take as long as it needs, so long as it keeps coming.
type upload struct {
	io.ReadCloser
	controller *http.ResponseController
}

func (u upload) Read(p []byte) (int, error) {
	u.controller.SetReadDeadline(time.Now().Add(requestTimeout)) //nolint:errcheck // A connection that is closed fails the read too.
	n, err := u.ReadCloser.Read(p)
	if err == io.EOF {
		// The server now listens for the client's going, and would take a deadline for that.
		u.controller.SetReadDeadline(time.Time{}) //nolint:errcheck // As above.
	}
	return n, err
}

// exportBuffer is how much of a tar goes out at once. An error within the first so much is still told in words.
const exportBuffer = 256 << 10

func (h dataHandlers) exportData(c *call.Call, found *model.Copy) error {
	var pause data.Pause
	if c.Flag("pause", false) {
		if err := c.Caller.Authorize(access.ChangeJobs, c.Namespace()); err != nil {
			return err
		}
		pause = h.agent.Pause
	}
	if err := c.Err(); err != nil {
		return err
	}
	c.SetIndex(h.index())
	answer := &lateStream{call: c}
	out := bufio.NewWriterSize(answer, exportBuffer)
	err := h.agent.Data().Export(c.Context(), found.ID, pause, out)
	if err != nil && answer.stream != nil {
		h.log.Warn("an export broke off", "data", found.String(), "error", err)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

// lateStream begins an answer with its first bytes.
type lateStream struct {
	call   *call.Call
	stream *call.Stream
}

func (s *lateStream) Write(p []byte) (n int, err error) {
	if s.stream == nil {

		if s.stream, err = s.call.Stream("application/x-tar"); err != nil {
			return 0, err
		}
	}
	return s.stream.Write(p)
}

func (h dataHandlers) importData(c *call.Call, found *model.Copy) error {
	request := data.ImportRequest{Copy: found.ID, Overwrite: c.Flag("overwrite", false), Size: int64(c.Number("size"))}
	var tar io.Reader = c.Request.Body
	if c.Flag("dry_run", false) {
		tar = nil
	}
	if err := cmp.Or(c.Err(), c.Caller.NeedRoot("a tar can hold devices and programs that run as root, so importing one")); err != nil {
		return err
	}
	if err := h.agent.Data().Import(c.Context(), request, tar); err != nil {
		return err
	}
	return h.written(c, struct{}{})
}
