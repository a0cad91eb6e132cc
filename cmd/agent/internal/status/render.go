package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/view"
	"caravan/health"
	"caravan/model"
)

const (
	// briefRows is how many rows of each list are shown where there is room.
	briefRows = 8
	// fewestNotices are shown even if they do not fit.
	fewestNotices = 3
)

// window is the size of a terminal. It is zero for any other output.
type window struct{ width, height int }

type page struct {
	*screen.Screen
	window
	quotes view.Quotes

	rows      int // of each list but the allocs'
	allocRows int // which gives way first
}

// render prints the status, with lists as long as let the whole fit the window, or in full if verbose.
func render(out *screen.Screen, s *wire.Status, quotes view.Quotes, w window, verbose bool) {
	p := page{out, w, quotes, briefRows, briefRows}
	if verbose {
		p.rows, p.allocRows = math.MaxInt, math.MaxInt
	}
	for !verbose && p.rows > 0 && !p.fits(s) {
		p.rows--
		p.allocRows = max(p.allocRows-2, 0)
	}
	p.print(s)
}

// fits reports whether the page leaves a line of the window for the shell's prompt.
func (p page) fits(s *wire.Status) bool {
	if p.width == 0 || p.height == 0 {
		return true
	}
	var trial strings.Builder
	p.Screen = screen.New(&trial, false)
	p.print(s)
	lines := 0
	for line := range strings.SplitSeq(trial.String(), "\n") {
		lines += 1 + max(screen.Width(line)-1, 0)/p.width
	}
	return lines <= p.height
}

func (p page) print(s *wire.Status) {
	p.node(s)
	p.attention(s)
	p.peers(s)
	p.jobs(s)
	p.waiting(s)
	p.moves(s)
	p.rows = p.allocRows
	p.allocs(s)
}

// list prints a section with the first rows of a list, and says which command shows the rest.
func list[T any](p page, title string, items []T, total int, rest string, table *screen.Table, row func(T) []any) {
	if p.rows == 0 && total > 0 {
		p.Printf("%s: %d (%s)\n", screen.Bold.Paint(title), total, rest)
		return
	}
	items = items[:min(len(items), p.rows)]
	for _, item := range items {
		table.Row(row(item)...)
	}
	table.PrintUnder(title)
	if more := total - len(items); more > 0 {
		p.Printf("and %d more: %s\n", more, rest)
	}
}

func (p page) node(s *wire.Status) {
	n := s.Node
	pressure := screen.State(n.Pressure)
	pressure.Text += screen.If(n.Reason != "", ": "+n.Reason)
	roster := screen.Plain.Paint(fmt.Sprintf("%d of %s reachable", s.Roster.Reachable, screen.Count(s.Roster.Members, "node")))
	switch {
	case s.Roster.Members == 0:
		roster = screen.Yellow.Paint("not joined yet")
	case !s.Roster.Majority:
		roster = screen.Red.Paint(roster.Text + ", which is no majority")
	}
	table := p.Table().
		Field("Node", screen.Bold.Paint(fmt.Sprintf("%s (%s) in %s, at %s", n.Name, model.Short(n.ID), n.Datacenter, n.Address))).
		Field("Version", n.Version+", started "+screen.Ago(n.Started)).
		Field("Cluster", roster).
		Field("Pressure", pressure).
		Field("Scheduling", screen.Yellow.Paint(scheduling(n)))
	view.Resources(table, n).
		Field("Limits", screen.If(!s.LimitsEnforced, "not enforced, as this agent has no cgroups")).
		Field("GC", describeGC(s.GC)).
		Print()
}

// scheduling says why a node takes no new allocs, or nothing if it does.
func scheduling(n wire.Node) string {
	switch {
	case n.Phase != model.Serving && n.Phase != "":
		return string(n.Phase)
	case n.Draining:
		return "draining"
	default:
		return screen.If(!n.Eligible, "ineligible")
	}
}

func describeGC(gc wire.GCActivity) string {
	text := "idle"
	if gc.Backlog > 0 {
		text = fmt.Sprintf("%d to delete, at %.0f files a second", gc.Backlog, gc.Rate)
	}
	if !gc.LastRun.IsZero() {
		text += fmt.Sprintf("; last ran %s (%s); %s freed", screen.Ago(gc.LastRun), gc.LastReason, screen.Bytes(gc.FreedBytes))
	}
	return text
}

func (p page) attention(s *wire.Status) {
	// The line on limits has said this one already.
	notices := slices.DeleteFunc(slices.Clone(s.Attention), func(n wire.Notice) bool {
		return n.Code == model.ProblemCode(health.LimitsOff) && n.NodeID == s.Node.ID
	})
	if len(notices) > 0 {
		p.Heading("Needs attention")
	}
	shown := min(len(notices), max(p.rows, fewestNotices))
	for _, n := range notices[:shown] {
		view.Problem(p.Screen, n, p.width, p.quotes[n.ID])
	}
	if more := len(notices) - shown + max(s.AttentionTotal-len(s.Attention), 0); more > 0 {
		p.Printf("and %d more: agent problem list\n", more)
	}
	if s.Acknowledged > 0 {
		p.Printf("\n%s acknowledged: agent problem list\n", screen.Count(s.Acknowledged, "problem"))
	}
}

func (p page) peers(s *wire.Status) {
	untroubled := func(n wire.Node) int {
		if n.Liveness == wire.Reachable && n.Pressure == wire.Calm {
			return 1
		}
		return 0
	}
	peers := slices.Clone(s.Peers)
	slices.SortStableFunc(peers, func(a, b wire.Node) int { return cmp.Compare(untroubled(a), untroubled(b)) })
	table := p.Table("Name", "Link", "Heard", "Pressure", "Allocs", "CPU", "Memory", "Note")
	list(p, "Peers", peers, len(peers), "agent status -verbose", table, func(n wire.Node) []any {
		link := screen.State(n.Liveness)
		link.Text += screen.If(n.Relay != "", " via "+n.Relay)
		notes := slices.DeleteFunc([]string{
			scheduling(n), n.Reason,
			screen.If(n.GCBacklog > 0, fmt.Sprintf("GC backlog %d", n.GCBacklog)),
			screen.If(n.Version != s.Node.Version, "version "+n.Version),
			screen.If(!n.OnRoster, "not on the roster"),
		}, func(note string) bool { return note == "" })
		pressure := screen.State(n.Pressure)
		if n.Liveness == wire.Unreachable { // nobody knows
			pressure = screen.Plain.Paint("?")
		}
		return []any{
			n.Name, link, screen.Span(n.ReportAge) + " ago", pressure, n.Allocs,
			fmt.Sprintf("%d%%", view.Percent(n.Used.CPU, n.Total.CPU)),
			fmt.Sprintf("%d%%", view.Percent(n.Used.MemoryMB, n.Total.MemoryMB)), strings.Join(notes, "; "),
		}
	})
}

func (p page) jobs(s *wire.Status) {
	if s.JobsTotal == 0 {
		p.Printf("\nNo jobs. To write a first one: agent job init\n")
	}
	table := p.Table("ID", "Type", "Status", "Running", "Queued", "Failed", "Deployment")
	list(p, "Jobs", s.Jobs, s.JobsTotal, "agent job status", table, func(j wire.JobBrief) []any {
		running := fmt.Sprintf("%d of %d", j.Running, j.Wanted)
		if j.Launches || j.Stopped || j.Type.Finishes() {
			running = fmt.Sprint(j.Running)
		}
		return []any{
			model.JobKey{Namespace: j.Namespace, ID: j.ID}, j.Type, view.JobState(j.Status, j.Stopped), running,
			unlessZero(j.Queued), unlessZero(j.Failed), screen.State(j.Deployment),
		}
	})
}

func (p page) waiting(s *wire.Status) {
	table := p.Table("Job", "Group", "Allocs", "Why")
	list(p, "Waiting", s.Waiting, s.WaitingTotal, "agent job why JOB", table, func(w wire.Waiting) []any {
		if w.Held {
			w.Reason = "held: see the notice above"
		}
		return []any{model.JobKey{Namespace: w.Namespace, ID: w.JobID}, w.Group, unlessZero(w.Count), w.Reason}
	})
}

func (p page) moves(s *wire.Status) {
	list(p, "Data on the move", s.Moves, len(s.Moves), "agent volume status", p.Table("Alloc", "Nodes"), func(m wire.Move) []any {
		return []any{m.Name, m.From + " to " + m.To + view.Progress(&m.Transfer)}
	})
}

func (p page) allocs(s *wire.Status) {
	table := p.Table("ID", "Name", "Status", "Health", "Cause", "Restarts", "Created")
	list(p, "Allocs on this node", s.Allocs, s.AllocsTotal, "agent node status -self", table, func(a wire.AllocBrief) []any {
		return []any{model.Short(a.ID), a.Name, screen.State(a.Status), screen.State(a.Health), a.Cause, unlessZero(a.Restarts), screen.Ago(a.Created)}
	})
}

func unlessZero(n int) string { return screen.If(n != 0, fmt.Sprint(n)) }
