package api

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/alloc/allocdir"
	"caravan/api/internal/call"
	"caravan/api/wire"
	"caravan/drivers/logs"
	"caravan/model"
)

// fileHandlers read the files and logs of this node's allocs.
type fileHandlers struct{ *backend }

// frameSize is the most bytes of a file that one frame carries.
const frameSize = 32 << 10

func (h fileHandlers) folder(a *model.Alloc) allocdir.Dir { return h.agent.Allocs().Dir(a.ID) }

// withFiles refuses a call about an alloc that has no folder, and says why it has none. Logs that were collected
// must not pass for those of a task that printed nothing.
func (h fileHandlers) withFiles(handle allocHandler) allocHandler {
	return func(c *call.Call, a *model.Alloc) error {
		_, err := os.Stat(h.folder(a).Path())
		switch {
		case !errors.Is(err, fs.ErrNotExist):
			return handle(c, a)
		case a.Report == nil || a.Report.Began.IsZero() && !a.Ended():
			return model.NotFound.Errorf("alloc %s has no files yet: it has not begun", model.Short(a.ID))
		case a.Report.Began.IsZero():
			return model.NotFound.Errorf("alloc %s has no files: it ended before any task began", model.Short(a.ID))
		default:
			return model.NotFound.Errorf("the files of alloc %s have been collected", model.Short(a.ID))
		}
	}
}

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
	return sendFrames(c, tail, false)
}

// logSpanOf is spanOf with the period that a log may be narrowed to.
func logSpanOf(c *call.Call) (allocdir.Span, error) {
	span, err := spanOf(c, false)
	if err != nil {
		return span, err
	}
	for name, moment := range map[string]*time.Time{"since": &span.Since, "until": &span.Until} {
		if text := c.Text(name); text != "" && moment.UnmarshalText([]byte(text)) != nil {
			return span, model.Invalid.Errorf("the parameter %s must be a time such as 2026-05-17T03:00:00Z, not %q", name, text)
		}
	}
	if span.Follow && !span.Until.IsZero() {
		return span, model.Invalid.Errorf("give either follow or until, not both")
	}
	return span, nil
}

// logs may be asked for before the alloc has its folder: they are empty then, and can be followed.
func (h fileHandlers) logs(c *call.Call, a *model.Alloc) error {
	if a.Ended() {
		return h.withFiles(h.sendLogs)(c, a)
	}
	return h.sendLogs(c, a)
}

func (h fileHandlers) sendLogs(c *call.Call, a *model.Alloc) error {
	plain, timed, stream := c.Flag("plain", false), c.Flag("times", false), logs.Stream(c.Text("type"))
	span, err := logSpanOf(c)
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
	return sendFrames(c, tail, timed)
}

func sendPlain(c *call.Call, content io.Reader) error {
	stream, err := c.Stream(call.Text)
	if err != nil {
		return err
	}
	_, err = io.Copy(stream, content)
	return err
}

func sendFrames(c *call.Call, tail *allocdir.Tail, timed bool) error {
	return c.Frames(func(stream *call.Stream) error {
		for data := make([]byte, frameSize); ; {
			n, err := tail.Read(data)
			for _, frame := range framesOf(tail, data[:n], timed) {
				if err := stream.Send(frame); err != nil {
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

// framesOf returns what has just been read as one frame or, if timed, as one for each time.
func framesOf(tail *allocdir.Tail, read []byte, timed bool) (frames []wire.LogFrame) {
	file, offset := tail.Position()
	switch {
	case len(read) == 0:
		return nil
	case !timed:
		return []wire.LogFrame{{StreamFrame: nomad.StreamFrame{File: file, Offset: offset, Data: read}}}
	}
	for piece := range tail.Pieces(read) {
		frames = append(frames, wire.LogFrame{StreamFrame: nomad.StreamFrame{File: file, Offset: piece.End, Data: piece.Data}, Time: piece.Arrived})
	}
	return frames
}
