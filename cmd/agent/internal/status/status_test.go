package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/screen"
	"caravan/health"
	"caravan/model"
)

func TestTroubleShowsInALargeCluster(t *testing.T) {
	calm := wire.Node{Version: "1.0.0", Liveness: wire.Reachable, Pressure: wire.Calm, Eligible: true, OnRoster: true}
	status := &wire.Status{
		Node: calm, Roster: wire.Roster{Members: 200, Reachable: 90}, JobsTotal: 3000, AllocsTotal: 10_000,
		Jobs:      make([]wire.JobBrief, wire.MaxListed),
		Allocs:    make([]wire.AllocBrief, wire.MaxListed),
		Attention: []wire.Notice{{Critical: true, Subject: "job db", Problem: "it is held", Remedy: "agent node forget n198"}},
		GC:        wire.GCActivity{Backlog: 12, Rate: 3000, LastRun: time.Now(), LastReason: "the disk is 85% full", FreedBytes: 3 << 30},
	}
	for i := range 199 {
		calm.Name = fmt.Sprint("n", i)
		status.Peers = append(status.Peers, calm)
	}
	status.Peers[198].Liveness, status.Peers[198].ReportAge = wire.Unreachable, 2*time.Minute
	status.Peers[150].Pressure, status.Peers[150].Reason, status.Peers[150].Relay = wire.Busy, "GC is behind", "n3"
	status.Peers[150].Used, status.Peers[150].Total = model.Resources{CPU: 1}, model.Resources{CPU: 4000}

	var out strings.Builder
	render(screen.New(&out, false), status, nil, window{}, false)
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"90 of 200 nodes reachable, which is no majority",
		"not enforced",
		"12 to delete, at 3000 files a second; last ran 0s ago (the disk is 85% full); 3 GiB freed",
		"critical job db: it is held agent node forget n198",
		"n150 reachable via n3 0s ago busy 0 1% 0% GC is behind n198 unreachable 2m0s ago",
		"and 191 more", "and 2992 more", "and 9992 more",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	if lines := strings.Count(out.String(), "\n"); lines > 50 {
		t.Errorf("%d lines are more than a screen", lines)
	}

	status.Attention[0].Problem = strings.Repeat("it is held ", 12)
	for _, height := range []int{24, 30, 40} {
		out.Reset()
		render(screen.New(&out, false), status, nil, window{80, height}, false)
		if lines := strings.Count(out.String(), "\n"); lines >= height || strings.Contains(out.String(), strings.Repeat("it is held ", 7)) {
			t.Errorf("this does not fit 80 by %d:\n%s", height, &out)
		}
	}
}

func TestThreeNodesWithoutRootFitTheSmallestTerminal(t *testing.T) {
	node := wire.Node{Name: "peer", Liveness: wire.Reachable, Pressure: wire.Calm, Eligible: true, OnRoster: true}
	status := &wire.Status{
		Node: node, Peers: []wire.Node{node, node}, Roster: wire.Roster{Members: 3, Reachable: 3, Majority: true},
		Jobs: []wire.JobBrief{{ID: "web"}}, JobsTotal: 1, Allocs: make([]wire.AllocBrief, 5), AllocsTotal: 5,
		Attention: []wire.Notice{{Code: model.ProblemCode(health.LimitsOff), Problem: "no root", Remedy: "be root"}},
	}
	var out strings.Builder
	render(screen.New(&out, false), status, nil, window{80, 24}, false)
	text := out.String()
	if strings.Count(text, "\npeer ") != 2 || !strings.Contains(text, "web") || strings.Contains(text, "no root") || strings.Count(text, "\n") >= 24 {
		t.Errorf("want both peers and the job, and the limits only once, in 24 lines:\n%s", text)
	}
}
