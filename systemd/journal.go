package systemd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/coreos/go-systemd/v22/journal"
)

// LogsToJournal reports whether the standard error is the journal's stream.
func LogsToJournal() bool {
	is, err := journal.StderrIsJournalStream()
	return is && err == nil
}

// NewJournalHandler returns a handler that writes lines for the journal's stream: a priority in the form of
// sd-daemon(3), the message and its attributes. The journal adds the time.
func NewJournalHandler(out io.Writer, level slog.Leveler) slog.Handler {
	lines := &journalLines{out: out}
	return journalHandler{lines: lines, Handler: slog.NewTextHandler(&lines.attributes, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && (a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == slog.MessageKey) {
				return slog.Attr{}
			}
			return a
		},
	})}
}

// journalHandler leaves attributes and their quoting to a text handler.
type journalHandler struct {
	slog.Handler

	lines *journalLines
}

// journalLines is shared by a handler and all that derive from it.
type journalLines struct {
	mu         sync.Mutex
	out        io.Writer
	attributes bytes.Buffer
}

func (h journalHandler) Handle(ctx context.Context, record slog.Record) error {
	h.lines.mu.Lock()
	defer h.lines.mu.Unlock()
	h.lines.attributes.Reset()
	if err := h.Handler.Handle(ctx, record); err != nil {
		return err
	}
	// A line break would begin an entry with a priority of the text's choosing.
	message := strings.ReplaceAll(record.Message, "\n", " ")
	_, err := fmt.Fprintf(h.lines.out, "<%d>%s %s", priority(record.Level), message, &h.lines.attributes)
	return err
}

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return journalHandler{h.Handler.WithAttrs(attrs), h.lines}
}

func (h journalHandler) WithGroup(name string) slog.Handler {
	return journalHandler{h.Handler.WithGroup(name), h.lines}
}

func priority(level slog.Level) journal.Priority {
	switch {
	case level >= slog.LevelError:
		return journal.PriErr
	case level >= slog.LevelWarn:
		return journal.PriWarning
	case level >= slog.LevelInfo:
		return journal.PriInfo
	default:
		return journal.PriDebug
	}
}
