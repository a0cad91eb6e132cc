package admission

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"caravan/internal/transcript"
	"caravan/model"
)

// TestTranscripts plays the cases in testdata. A case starts with "== title" and a node of its own, which has 1000 MB.
// Its lines are commands, comments and, indented, what the machine did. `go test -update` writes the last anew.
func TestTranscripts(t *testing.T) { transcript.Run(t, play) }

func play(t *testing.T, script string) string {
	var out strings.Builder
	var p *player
	for words := range transcript.Commands(script, &out) {
		switch words[0] {
		case "==":
			p = newPlayer(t, &out)
		default:
			p.command(words[0], words[1:])
		}
	}
	return out.String()
}

// player stands in for the loop, the stewards, the runners and the kernel.
type player struct {
	*mapRecords

	t       *testing.T
	out     *strings.Builder
	machine *machine
	boots   int
	// held keeps changes to the records from the machine, so that it gets several at once.
	held    bool
	changes recordsChanged
	// withPeer has the reports that the node has lost, and runners the last that each runner has had or made.
	withPeer, runners map[model.AllocID]*model.Report
	taken             model.PortRange
}

// newPlayer returns a node that is ready for offers.
func newPlayer(t *testing.T, out *strings.Builder) *player {
	p := &player{
		mapRecords: newMapRecords(), t: t, out: out, changes: recordsChanged{jobs: map[model.JobKey]bool{}},
		withPeer: map[model.AllocID]*model.Report{}, runners: map[model.AllocID]*model.Report{},
	}
	p.command("start", nil)
	p.handle(synced{})
	p.handle(tasksListed{})
	return p
}

func (p *player) bootID() string { return "boot" + strconv.Itoa(p.boots) }

func (p *player) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

// command carries out one line.
func (p *player) command(verb string, args []string) {
	var id model.AllocID
	var cause model.Cause
	if len(args) > 0 {
		id, cause = model.AllocID(args[0]), model.Cause(strings.Join(args[1:], " "))
	}
	switch verb {
	case "crash", "reboot":
		p.machine = nil
		if verb == "reboot" {
			p.boots++
		}
	case "start":
		p.machine, p.changes.allocs = newMachine(thisNode, p.bootID()), nil
		clear(p.changes.jobs)
		p.handle(started{})
	case "synced":
		p.handle(synced{partly: len(args) > 0})
	case "listed", "listing-fails":
		var e tasksListed
		for _, name := range args {
			e.allocs = append(e.allocs, model.AllocID(name))
		}
		if verb != "listed" {
			e.err = errors.New("the driver is down")
		}
		p.handle(e)
	case "removed":
		p.handle(tasksRemoved{id})
	case "runs", "ends", "had-ended":
		report := *p.runners[id]
		report.BootID, report.Tasks = p.bootID(), []model.TaskState{{Started: time.Unix(1, 0)}}
		if verb != "runs" {
			report.Cause, report.Ended = cause, time.Unix(2, 0)
		}
		p.runners[id] = new(report)
		p.handle(runnerReported{&report, verb != "had-ended"})
	case "asks-turn":
		report := *p.runners[id]
		report.Restart = model.RollingRestart{Turn: p.number(args[1]), Stage: model.RestartAsked}
		p.runners[id] = new(report)
		p.handle(runnerReported{&report, true})
	case "ask-stop":
		p.handle(stopAsked{id, model.Stop{Cause: cause}})
	case "power-off":
		p.handle(poweringOff{othersServe: len(args) == 0})
	case "kernel-holds":
		p.taken = model.PortRange{Min: p.number(args[0]), Max: p.number(args[len(args)-1])}
	case "room":
		m := p.machine
		p.say("%d MB held by %v, of which %d are strays; an unknown alloc may run: %v",
			m.usage.MemoryMB, slices.Sorted(maps.Keys(m.allocs)), m.strays, m.mayRun("unknown"))
	case "hold", "go":
		p.held = verb == "hold"
	default:
		p.changeRecords(verb, id, cause, args)
	}
	if changes := p.changes; p.machine != nil && !p.held && len(changes.allocs)+len(changes.jobs) > 0 {
		p.changes = recordsChanged{jobs: map[model.JobKey]bool{}}
		p.handle(changes)
	}
}

func (p *player) changeRecords(verb string, id model.AllocID, cause model.Cause, args []string) {
	job := model.JobKey{ID: args[0]}
	switch verb {
	case "job":
		p.putJob(job, args[1:])
	case "term":
		p.terms[job]++
		p.changes.jobs[job] = true
	case "purge":
		for _, a := range p.Allocs(job) {
			delete(p.placements, a.ID)
			p.changes.allocs = append(p.changes.allocs, a.ID)
		}
		delete(p.jobs, job)
		delete(p.terms, job)
		p.changes.jobs[job] = true
	case "offer":
		p.offer(id, model.JobKey{ID: args[1]}, options(args[2:]))
	case "rewrite", "stop":
		placement := *p.placements[id]
		placement.Term, placement.Claim = p.terms[placement.Job.Family()], nil
		if verb == "stop" {
			placement.Stop = &model.Stop{Cause: cause}
		}
		p.putPlacement(&placement)
	case "turn":
		placement := *p.placements[id]
		placement.RestartTurn = p.number(args[1])
		p.putPlacement(&placement)
	case "old-steward":
		p.node.Schema = 0
		p.changes.jobs[job] = true
	case "lose":
		p.withPeer[id] = p.reports[id]
		delete(p.reports, id)
	case "peer-brings":
		p.reports[id] = new(*p.withPeer[id])
		p.changes.allocs = append(p.changes.allocs, id)
	case "address":
		p.node.HostNetworks[model.DefaultHostNetwork] = netip.MustParseAddr(args[0])
	default:
		p.t.Fatalf("unknown command %q", verb)
	}
}

// options reads words such as "memory=600" and "claim".
func options(words []string) map[string]string {
	all := map[string]string{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		all[name] = cmp.Or(value, "true")
	}
	return all
}

func (p *player) putJob(key model.JobKey, words []string) {
	o := options(words)
	group := &model.Group{
		Name: "g", Count: 1, Disconnect: model.Disconnect{Replace: true}, Disk: model.EphemeralDisk{Sticky: o["data"] != ""},
		Tasks: []*model.Task{{Name: "t", Driver: model.RawExec}},
	}
	group.Tasks[0].Resources.MemoryMB = p.number(cmp.Or(o["memory"], "100"))
	if o["port"] != "" {
		group.Network.Ports = []model.Port{{Label: "p", Static: p.number(o["port"])}}
	}
	if o["distinct_hosts"] != "" {
		group.Constraints = []model.Constraint{{Operator: model.DistinctHosts}}
	}
	p.jobs[key] = &model.Job{
		Key: key, Type: model.JobType(cmp.Or(o["type"], "service")), Priority: p.number(cmp.Or(o["priority"], "50")),
		Datacenters: []string{"*"}, Groups: []*model.Group{group},
	}
	p.terms[key.Family()] = max(p.terms[key.Family()], 1)
	p.changes.jobs[key] = true
}

func (p *player) offer(id model.AllocID, job model.JobKey, o map[string]string) {
	placement := &model.Placement{
		ID: id, Job: job, Group: "g", Node: cmp.Or(model.NodeID(o["node"]), thisNode),
		Term: p.terms[job.Family()], Previous: model.AllocID(o["after"]), Preempts: o["preempts"] != "",
	}
	placement.CreateIndex = model.Index(len(p.placements))
	if o["term"] != "" {
		placement.Term = model.Term(p.number(o["term"]))
	}
	if o["claim"] != "" {
		placement.Claim = new(model.Claim)
	}
	if placement.Node != thisNode {
		p.reports[id] = &model.Report{Alloc: id, Job: job, Node: placement.Node}
	}
	p.putPlacement(placement)
}

func (p *player) putPlacement(placement *model.Placement) {
	p.placements[placement.ID] = placement
	if placement.Node == thisNode {
		p.changes.allocs = append(p.changes.allocs, placement.ID)
	}
}

// handle does for one event what the loop does.
func (p *player) handle(e event) {
	for free := map[netip.AddrPort]bool{}; ; e = (portsProbed{free}) {
		out := p.machine.handle(e, p.mapRecords, time.Unix(3, 0))
		p.apply(out)
		if len(out.probe) == 0 {
			return
		}
		if len(out.probe) > 4 {
			p.say("probe %d ports", len(out.probe))
		} else {
			p.say("probe %v", out.probe)
		}
		for _, port := range out.probe {
			free[port] = !p.taken.Contains(int(port.Port()))
		}
	}
}

func (p *player) apply(out output) {
	for _, id := range slices.Sorted(maps.Keys(out.put)) {
		report := out.put[id]
		p.reports[id] = report
		p.say("write %s: %s", id, describe(report))
		if !report.Live() {
			p.changes.allocs = append(p.changes.allocs, id)
		}
	}
	for _, report := range out.deleted {
		delete(p.reports, report.Alloc)
		p.say("delete the report of %s", report.Alloc)
	}
	for _, e := range out.effects {
		switch e := e.(type) {
		case startRunner:
			p.runners[e.alloc.ID] = e.alloc.Report
			p.say("start a runner for %s", e.alloc.ID)
		case updateRunner:
			p.say("update the runner of %s", e.alloc.ID)
		case stopRunner:
			p.say("stop the runner of %s: %s", e.alloc, e.stop.Cause)
		case giveTurn:
			p.say("give the runner of %s its turn %d", e.alloc, e.turn)
		case haltRunner:
			p.say("halt the runner of %s", e.alloc)
		case dropRunner:
			p.say("drop the runner of %s", e.alloc)
		case removeTasks:
			p.say("remove the tasks of %s", e.alloc)
		}
	}
}

func describe(report *model.Report) string {
	if report.Refusal != nil {
		return "refused, as " + report.Refusal.Detail
	}
	words := []string{string(report.Status())}
	for _, port := range report.Grant.Ports {
		words = append(words, fmt.Sprintf("on %v:%d", port.IP, port.Port))
	}
	if report.Cause != "" {
		words = append(words, "cause "+string(report.Cause))
	}
	if report.EndedIn != 0 {
		words = append(words, fmt.Sprint("ended in term ", report.EndedIn))
	}
	return strings.Join(words, ", ")
}

func (p *player) say(format string, args ...any) { fmt.Fprintf(p.out, "    "+format+"\n", args...) }
