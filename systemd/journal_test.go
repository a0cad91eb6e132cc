package systemd

import (
	"log/slog"
	"strings"
	"testing"
)

func TestJournalLinesCarryTheirPriority(t *testing.T) {
	var out strings.Builder
	level := new(slog.LevelVar)
	log := slog.New(NewJournalHandler(&out, level))
	log.Debug("hidden")
	level.Set(slog.LevelDebug)
	log.Debug("shown", "n", 1)
	log.With("driver", "docker").Info("started")
	log.WithGroup("peer").Warn("slow", "name", "n 2")
	log.Error("one\n<0>entry", "error", "a\n<0>b")
	const want = `<7>shown n=1
<6>started driver=docker
<4>slow peer.name="n 2"
<3>one <0>entry error="a\n<0>b"
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
