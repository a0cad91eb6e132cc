package scheduler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"caravan/internal/transcript"
	"caravan/model"
	"caravan/scheduler"
)

// TestTranscripts plays the scenarios in testdata. A scenario starts with "== title" and a world of its own. Its lines are
// commands, comments and, indented, what the scheduler decided. `go test -update` writes the last anew.
func TestTranscripts(t *testing.T) { transcript.Run(t, play) }

func play(t *testing.T, script string) string {
	var out strings.Builder
	var s *scenario
	for words := range transcript.Commands(script, &out) {
		switch words[0] {
		case "==":
			t.Log(words)
			s = newScenario(t, &out)
		default:
			s.run(words[0], words[1:])
		}
	}
	return out.String()
}

type scenario struct {
	*world
	*scribe

	out   *strings.Builder
	quiet bool
	// other is the far side of a partition, which began at splitAt.
	other   *world
	splitAt model.Index
}

func newScenario(t *testing.T, out *strings.Builder) *scenario {
	s := &scenario{world: newWorld(t), scribe: newScribe(), out: out}
	s.onPlan = func(in scheduler.Input, plan scheduler.Plan) {
		lines := s.plan(in, plan)
		if s.quiet {
			return
		}
		// Each plan's first line has the time.
		when := in.Now.Sub(epoch()).String()
		for _, line := range lines {
			s.say(fmt.Sprintf("%-7s %s", when, line))
			when = ""
		}
	}
	return s
}

func (s *scenario) say(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(s.out, "   ", line)
	}
}

// run carries out one command. Most are followed by settling, unless they end with "&".
func (s *scenario) run(verb string, args []string) {
	settle := len(args) == 0 || args[len(args)-1] != "&"
	if !settle {
		args = args[:len(args)-1]
	}
	if s.read(verb, args) {
		return
	}
	s.change(verb, args)
	if settle && s.job != nil {
		s.quiet = verb == "given"
		s.settle()
		s.quiet = false
		if verb == "given" {
			s.read("allocs", nil)
		}
	}
}

func (s *scenario) read(verb string, args []string) bool {
	switch verb {
	case "plan":
		in := s.input()
		in.Occupants = s.occupants
		in.Job = s.propose(s.options.with(parseOptions(args...)))
		forecast := scheduler.Preview(in)
		s.say(s.forecast(forecast)...)
		for _, e := range forecast.Evictions {
			s.say(fmt.Sprintf("preempt %s on %s", e.Name, e.Node))
		}
	case "why":
		s.say(s.explanation(scheduler.Why(s.input()))...)
	case "status":
		s.say(fmt.Sprintf("%s %+v", scheduler.Status(s.job, s.allocs(), &s.ledger, s.node, s.now),
			scheduler.Summarize(s.job, s.allocs(), &s.ledger, s.node, s.now)))
	case "allocs":
		for _, a := range s.allocs() {
			if !a.Ended() && a.Listed() {
				s.say(fmt.Sprintf("%s with %s, %s", s.alloc(a.Placement), imageOf(a), a.Status(s.node(a.Node), s.now)))
			}
		}
	case "collect":
		for _, a := range s.collect() {
			s.say("drop " + s.alloc(a.Placement))
		}
	default:
		return false
	}
	return true
}

func (s *scenario) change(verb string, args []string) {
	switch verb {
	case "nodes":
		for name := range strings.SplitSeq(args[0], ",") {
			s.addNode(name, parseOptions(args[1:]...))
		}
	case "node":
		for name := range strings.SplitSeq(args[0], ",") {
			s.changeNode(name, args[1])
		}
	case "job", "given":
		s.submit(parseOptions(args...))
	case "purge":
		// The versions are left behind, as on a node that was away.
		clear(s.placements)
		clear(s.deployments)
		s.job, s.options = nil, nil
	case "alloc":
		s.changeAlloc(s.ids[must(parseLabel(args[0]))], strings.Join(args[1:], " "))
	case "deployment":
		if err := s.operate(args[0]); err != nil {
			s.say("refused: " + strings.ReplaceAll(err.Error(), model.Short(s.deployment().ID), "D"))
		}
	case "move":
		steps, err := s.move(parseOptions(args...))
		s.say(steps...)
		if err != nil {
			s.say("refused: " + err.Error())
		}
	case "copy":
		s.plantCopy(args[0], args[1])
	case "other":
		readiness := map[string]scheduler.Readiness{"ready": scheduler.Ready, "underway": scheduler.Underway, "failed": scheduler.Failed}[args[1]]
		s.others[model.JobKey{Namespace: model.DefaultNamespace, ID: args[0]}] = scheduler.Result{Readiness: readiness, Reason: "is " + args[1]}
	case "occupant":
		o, node := parseOptions(args[1:]...), s.nodes[args[0]].ID
		name := fmt.Sprintf("other%d", len(s.occupants[node])+1)
		s.occupants[node] = append(s.occupants[node], scheduler.Occupant{
			ID: model.AllocID(args[0] + name), Name: name, Priority: o.number("priority", 0), Ending: o.has("ending"),
			Homebound: o.has("homebound"), Grant: model.Grant{Resources: model.Resources{MemoryMB: o.number("mem", 0)}},
		})
		s.editNode(args[0], func(n *model.NodeState) {
			n.Schema, n.Usage = model.CurrentSchema, n.Usage.With(s.occupants[node][len(s.occupants[node])-1].Grant)
		})
	case "rebalance":
		s.ledger.Rebalance = true
	case "stall", "unstall":
		s.stalled[args[0]] = verb == "stall"
	case "wait":
		s.pass(must(time.ParseDuration(args[0])))
	case "skew":
		s.skew = must(time.ParseDuration(args[0]))
	default:
		s.changeCluster(verb, args)
	}
}

func (s *scenario) changeCluster(verb string, args []string) {
	switch verb {
	case "term":
		s.term = s.term.Next(1)
	case "minority", "majority":
		s.minority = verb == "minority"
	case "waive":
		s.waived = true
	case "doubt":
		s.doubted = s.nodes[args[0]].ID
	case "split":
		s.splitAt = *s.index
		s.other = s.split(args...)
	case "cross":
		s.world, s.other = s.other, s.world
	case "heal":
		s.heal(s.other, s.splitAt)
		s.minority = false
	default:
		s.t.Fatalf("unknown command %q", verb)
	}
}

func parseLabel(label string) (index int, err error) {
	_, err = fmt.Sscanf(label, "a%d", &index)
	return index - 1, err
}

func (s *scenario) changeAlloc(id model.AllocID, what string) {
	switch what {
	case "stop":
		s.stopAlloc(id)
	case "check fails":
		s.setCheck(id, model.CheckFailing)
	case "asks to restart", "restarts", "is overdue", "is back":
		s.report(id, func(r *model.Report) {
			r.Restart.Stage = map[string]model.RestartStage{
				"asks to restart": model.RestartAsked, "restarts": model.RestartUnderWay, "is overdue": model.RestartOverdue,
			}[what]
			r.Restart.Trouble = `task "t" is not running`
			if r.Restart.Stage == model.RestartAsked {
				r.Restart.Turn++
			}
		})
	case "forgets its turn":
		s.report(id, func(r *model.Report) { r.Restart = model.RollingRestart{} })
	case "is healthy":
		s.putPlacement(*must(scheduler.SetHealth(s.input(), s.deployment().ID, []model.AllocID{id}, nil))[0])
	case "is unhealthy":
		s.putPlacement(*must(scheduler.SetHealth(s.input(), s.deployment().ID, nil, []model.AllocID{id}))[0])
	default:
		s.end(id, model.Cause(what))
	}
}
