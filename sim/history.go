package sim

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// history is what has happened in a world, for a person to read after a failure.
type history struct {
	began time.Time
	off   bool

	mu     sync.Mutex
	events []event
}

// event is formatted only if it is ever read, so its arguments must not change.
type event struct {
	at     time.Duration
	actor  string
	format string
	args   []any
}

func (h *history) add(actor, format string, args ...any) {
	if h.off {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, event{time.Since(h.began), actor, format, args})
}

func (h *history) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var text strings.Builder
	for _, e := range h.events {
		fmt.Fprintf(&text, "%9.4f %-5s %s\n", e.at.Seconds(), e.actor, fmt.Sprintf(e.format, e.args...))
	}
	return text.String()
}

// historyHandler puts an agent's warnings and errors into the history.
type historyHandler struct{ instance *instance }

func (h historyHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && !h.instance.over()
}

func (h historyHandler) Handle(_ context.Context, record slog.Record) error {
	var attrs []slog.Attr
	record.Attrs(func(attr slog.Attr) bool {
		attrs = append(attrs, attr)
		return true
	})
	h.instance.node.say("logs %q %v", record.Message, attrs)
	return nil
}

func (h historyHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h historyHandler) WithGroup(string) slog.Handler      { return h }
