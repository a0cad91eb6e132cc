package api

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/http"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/alloc/allocdir"
	"caravan/api/internal/call"
	"caravan/drivers/logs"
	"caravan/model"
)

// fileHandlers read the files and logs of this node's allocs.
type fileHandlers struct{ *backend }

// frameSize is the most bytes of a file that one frame carries.
const frameSize = 32 << 10

func (h fileHandlers) folder(a *model.Alloc) allocdir.Dir { return h.agent.Allocs().Dir(a.ID) }

func filePath(c *call.Call) string { return cmp.Or(c.Text("path"), "/") }

func fileInfo(info fs.FileInfo) *nomad.AllocFileInfo {
	return &nomad.AllocFileInfo{
		Name: info.Name(), IsDir: info.IsDir(), Size: info.Size(), FileMode: info.Mode().String(), ModTime: info.ModTime(),
	}
}

func (h fileHandlers) listFiles(c *call.Call, a *model.Alloc) error {
	entries, err := h.folder(a).List(filePath(c))
	if err != nil {
		return err
	}
	return call.ReplyList(c, entries, fileInfo)
}

func (h fileHandlers) statFile(c *call.Call, a *model.Alloc) error {
	info, err := h.folder(a).Stat(filePath(c))
	if err != nil {
		return err
	}
	reply := fileInfo(info)
	if file, err := h.folder(a).Open(filePath(c)); err == nil {
		defer file.Close()
		start := make([]byte, 512)
		n, _ := file.Read(start)
		reply.ContentType = http.DetectContentType(start[:n])
	}
	return c.Reply(reply)
}

// readFile serves both cat and readat. A limit that is not above zero is none.
func (h fileHandlers) readFile(c *call.Call, a *model.Alloc) error {
	offset, limit := int64(c.Number("offset")), c.Signed("limit")
	if err := c.Err(); err != nil {
		return err
	}
	tail, err := h.folder(a).Tail(c.Context(), filePath(c), allocdir.Span{Offset: offset})
	if err != nil {
		return err
	}
	defer tail.Close()
	if limit > 0 {
		return sendPlain(c, io.LimitReader(tail, int64(limit)))
	}
	return sendPlain(c, tail)
}

func spanOf(c *call.Call, followByDefault bool) (allocdir.Span, error) {
	origin := cmp.Or(c.Text("origin"), nomad.OriginStart)
	if origin != nomad.OriginStart && origin != nomad.OriginEnd {
		return allocdir.Span{}, model.Invalid.Errorf("the parameter origin must be start or end, not %q", origin)
	}
	span := allocdir.Span{
		Offset: int64(c.Number("offset")), FromEnd: origin == nomad.OriginEnd, Follow: c.Flag("follow", followByDefault),
	}
	return span, c.Err()
}

func (h fileHandlers) streamFile(c *call.Call, a *model.Alloc) error {
	span, err := spanOf(c, true)
	if err != nil {
		return err
	}
	tail, err := h.folder(a).Tail(c.Context(), filePath(c), span)
	if err != nil {
		return err
	}
	defer tail.Close()
	return sendFrames(c, tail)
}

func (h fileHandlers) logs(c *call.Call, a *model.Alloc) error {
	plain, stream := c.Flag("plain", false), logs.Stream(c.Text("type"))
	span, err := spanOf(c, false)
	if err != nil {
		return err
	}
	task, err := taskOf(a, c.Text("task"))
	if err != nil {
		return err
	}
	if task.Logs.Disabled {
		return model.NotFound.Errorf("task %s keeps no logs: its job says logs { disabled = true }", task.Name)
	}
	open := h.folder(a).Logs
	if runner := h.agent.Runner(c.Context(), a.ID); runner != nil {
		open = runner.Logs
	} else if a.Ended() {
		// Logs that were collected must not pass for those of a task that printed nothing.
		if _, err := h.folder(a).Stat("/"); err != nil {
			return err
		}
		span.Follow = false
	}
	tail, err := open(c.Context(), task.Name, stream, span)
	if err != nil {
		return err
	}
	defer tail.Close()
	if plain {
		return sendPlain(c, tail)
	}
	return sendFrames(c, tail)
}

func sendPlain(c *call.Call, content io.Reader) error {
	stream, err := c.Stream(call.Text)
	if err != nil {
		return err
	}
	_, err = io.Copy(stream, content)
	return err
}

func sendFrames(c *call.Call, tail *allocdir.Tail) error {
	return c.Frames(func(stream *call.Stream) error {
		for data := make([]byte, frameSize); ; {
			n, err := tail.Read(data)
			if n > 0 {
				file, offset := tail.Position()
				if err := stream.Send(nomad.StreamFrame{File: file, Offset: offset, Data: data[:n]}); err != nil {
					return err
				}
			}
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	})
}
