package chaos_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"caravan/e2e/chaos"
	"caravan/e2e/harness"
	"caravan/internal/lab"
)

// tolerated is the longest stall or break in the network that must move nothing.
const tolerated = 2 * time.Second

// storm is the faults of one round. When it is over, every node runs and the network is whole.
type storm struct {
	*run

	random *rand.Rand
}

// A disturbance begins to trouble a node, and returns what ends that.
type disturbance struct {
	name  string
	begin func(*harness.Node) (end func())
}

func (s *storm) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

func pick[T any](random *rand.Rand, all []T) T { return all[random.IntN(len(all))] }

func (s *storm) shuffled() []*harness.Node {
	nodes := slices.Clone(s.Nodes)
	s.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

func stallAgent(n *harness.Node) func() {
	n.Signal(syscall.SIGSTOP)
	return func() { n.Signal(syscall.SIGCONT) }
}

func freezeHost(n *harness.Node) func() {
	n.Host.Freeze()
	return n.Host.Thaw
}

func stopAgent(n *harness.Node) func() {
	n.Stop()
	return n.Start
}

func killAgent(n *harness.Node) func() {
	n.Kill()
	return n.Start
}

func (s *storm) killBoth(n *harness.Node) func() {
	defer s.killPlugin(n)
	return killAgent(n)
}

func (s *storm) killPlugin(n *harness.Node) {
	s.note(chaos.PluginKill, n.Name, "the plugin is killed")
	s.count("faults: plugin killed")
	n.KillPlugins()
}

func (s *storm) cutPower(n *harness.Node) func() {
	n.PowerOff()
	s.note(chaos.Off, n.Name, "all its tasks are dead")
	return n.Start
}

func (s *storm) unplug(n *harness.Node) func() {
	s.Partition([]*harness.Node{n}, slices.DeleteFunc(slices.Clone(s.Nodes), func(other *harness.Node) bool { return other == n }))
	return func() { s.Partition() }
}

// hiccups are troubles that must move nothing, one after another.
func (s *storm) hiccups() {
	nodes := s.shuffled()
	s.restart(nodes[0])
	if s.random.IntN(2) == 0 {
		s.killPlugin(nodes[1])
	}
	for _, n := range nodes[2:4] {
		d := pick(s.random, []disturbance{
			{"agent stalled", stallAgent}, {"agent killed", killAgent}, {"host frozen", freezeHost}, {"cable pulled", s.unplug},
		})
		s.note(chaos.Hiccup, n.Name, "%s", d.name)
		s.count("hiccups: " + d.name)
		began := time.Now()
		end := d.begin(n)
		time.Sleep(s.between(tolerated/4, tolerated*9/10))
		end()
		if took := time.Since(began); took > tolerated {
			s.note(chaos.Fault, n.Name, "on this busy machine that took %s, which is no hiccup", took)
			s.count("hiccups that took too long, and count as faults")
		}
		// Two hiccups with no word in between would be one long silence. A short one does not show in the status, so
		// that is asked only once a silence that had gone on would be long.
		ended := time.Now()
		time.Sleep(time.Until(began.Add(tolerated)))
		s.awaitHeard(n, ended)
	}
}

// restart stops an agent in good order, and may lose its state before it comes back.
func (s *storm) restart(n *harness.Node) {
	name, loseState := "agent restarted", s.random.IntN(3) == 0
	if loseState {
		name += " without its state.db"
	}
	s.note(chaos.Hiccup, n.Name, "%s", name)
	s.count("hiccups: " + name)
	n.Stop()
	if loseState {
		harness.Must(s.t, os.Remove(n.Path("state.db")))
	}
	time.Sleep(s.between(0, 5*time.Second)) // often longer than it takes to miss a node that gave no notice
	n.Start()
	s.AwaitWhole()
}

func (s *storm) awaitHeard(n *harness.Node, since time.Time) {
	harness.Until(s.t, n.Name+" to hear from every peer", func() error {
		elapsed := time.Since(since)
		status, err := n.Status()
		for _, peer := range status.Peers {
			if peer.ReportAge > elapsed {
				return fmt.Errorf("%s was heard %s ago", peer.Name, peer.ReportAge)
			}
		}
		return err
	})
}

// partition is one long cut, in which it is known which side may do what.
func (s *storm) partition() {
	s.cut(func(minority *harness.Node) { s.note(chaos.Outvoted, minority.Name, "") })
	time.Sleep(s.between(7*time.Second, 13*time.Second))
	s.heal()
}

// writers returns the latest start of each index that has data.
func (s *storm) writers() []chaos.Event {
	latest := map[string]chaos.Event{}
	for _, e := range s.history() {
		if e.Kind == chaos.Start && chaos.Stateful()[e.Job] > 0 {
			latest[e.Slot] = e
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b chaos.Event) int { return strings.Compare(a.Slot, b.Slot) })
}

// relocation is some moves of data, one after another. Each is struck at one of its ends while it is under way.
func (s *storm) relocation() {
	for range 4 {
		writer := pick(s.random, s.writers())
		source := s.Node(writer.Node)
		target := slices.DeleteFunc(s.shuffled(), func(n *harness.Node) bool { return n == source })[0]
		_, index, _ := strings.Cut(strings.TrimSuffix(writer.Slot, "]"), "[")
		result := source.Try("job", "move", "-detach", "-index", index, "-node", target.Name, writer.Job)
		s.note(chaos.Remark, source.Name, "%s", result)
		time.Sleep(s.between(0, 600*time.Millisecond))

		n, d := pick(s.random, []*harness.Node{source, target}), pick(s.random, []disturbance{
			{"power cut", s.cutPower}, {"agent killed", killAgent}, {"agent and plugin killed", s.killBoth}, {"cable pulled", s.unplug},
		})
		s.note(chaos.Fault, n.Name, "%s", d.name)
		s.count("faults in a move: " + d.name)
		end := d.begin(n)
		time.Sleep(s.between(0, 4*time.Second))
		s.note(chaos.Mend, n.Name, "no longer: %s", d.name)
		end()
		s.AwaitWhole()
	}
}

// maintenance is a drain that other faults interrupt. More often than not its node has data.
func (s *storm) maintenance() {
	n := pick(s.random, []*harness.Node{pick(s.random, s.Nodes), s.Node(pick(s.random, s.writers()).Node)})
	s.note(chaos.Drain, n.Name, "")
	s.count("drains")
	n.Run("node", "drain", "-enable", "-detach", "-self")
	pick(s.random, []func(){s.partition, s.mayhem})()
	n.Run("node", "drain", "-disable", "-self")
}

// cut cuts the network in one of several ways, and names each node that is then sure to reach no majority.
func (s *storm) cut(outvoted func(*harness.Node)) {
	nodes := s.shuffled()
	var hosts []*lab.Host
	var names []string
	for _, n := range nodes {
		hosts, names = append(hosts, n.Host), append(names, n.Name)
	}
	few := 1 + s.random.IntN(2)
	name, minority, links := "two sides", nodes[:few], lab.Between(hosts[:few], hosts[few:])
	shape := fmt.Sprint(names[:few], " | ", names[few:])
	switch s.random.IntN(6) {
	case 0:
		name, minority, links = "three sides", nodes, lab.Between(hosts[:1], hosts[1:3], hosts[3:])
		shape = fmt.Sprint(names[:1], " | ", names[1:3], " | ", names[3:])
	case 1:
		// For a moment the few still get the majority's offers, so what they start proves nothing.
		name, minority, shape = "one way", nil, strings.Replace(shape, "|", "cannot send to", 1)
		links = slices.DeleteFunc(links, func(l lab.Link) bool { return !slices.Contains(hosts[:few], l.From) })
	case 2:
		name, minority, links = "one node between two sides", nil, lab.Between(hosts[:2], hosts[3:])
		shape = fmt.Sprint(names[:2], " ", names[2], " ", names[3:])
	}
	s.note(chaos.Fault, "-", "partition, %s: %s", name, shape)
	s.count("faults: partition, " + name)
	harness.Must(s.t, s.LAN.Cut(links...))
	for _, n := range minority {
		outvoted(n)
	}
}

func (s *storm) heal() {
	s.note(chaos.Mend, "-", "the network heals")
	s.Partition()
}

// mayhem is several faults that overlap, each on a node of its own.
func (s *storm) mayhem() {
	type step struct {
		at time.Duration
		do func()
	}
	var steps []step
	during := func(begin, end func()) {
		at := s.between(0, 4*time.Second)
		steps = append(steps, step{at, begin}, step{at + s.between(200*time.Millisecond, 7*time.Second), end})
	}
	nodes := s.shuffled()
	for _, n := range nodes[:2+s.random.IntN(len(nodes)-1)] {
		d := pick(s.random, []disturbance{
			{"power cut", s.cutPower}, {"power cut", s.cutPower}, {"agent killed", killAgent}, {"agent and plugin killed", s.killBoth},
			{"agent stopped", stopAgent}, {"agent stalled", stallAgent}, {"host frozen", freezeHost},
		})
		var end func()
		during(func() {
			s.note(chaos.Fault, n.Name, "%s", d.name)
			s.count("faults: " + d.name)
			end = d.begin(n)
		}, func() {
			s.note(chaos.Mend, n.Name, "no longer: %s", d.name)
			end()
		})
	}
	if s.random.IntN(2) == 0 {
		during(func() { s.cut(func(*harness.Node) {}) }, s.heal)
	}
	steps = append(steps, step{s.between(0, 8*time.Second), func() { s.killPlugin(nodes[len(nodes)-1]) }})

	slices.SortFunc(steps, func(a, b step) int { return int(a.at - b.at) })
	began := time.Now()
	for _, step := range steps {
		time.Sleep(time.Until(began.Add(step.at)))
		step.do()
	}
}
