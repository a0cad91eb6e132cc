package sim_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"caravan/sim"
)

// No simulated task listens, so the check never passes.
const (
	ringService = `
service {
  name = "ring"
  port = "p"
  check {
    type      = "tcp"
    interval  = "1s"
    timeout   = "1s"
    on_update = "ignore"
  }
}
`
	membersTemplate = `
template {
  destination = "local/members"
  data        = "{{ range %s \"ring\" }}{{ .Address }}:{{ .Port }} {{ end }}"
}
`
)

func members(w *sim.World, p *sim.Process) []string {
	text, err := os.ReadFile(filepath.Join(p.Spec().AllocDir, "t/local/members"))
	w.Must(err)
	return strings.Fields(string(text))
}

func TestATemplateThatListsItsOwnGroupSettles(t *testing.T) {
	for _, function := range []string{"nomadService", "service"} {
		template := fmt.Sprintf(membersTemplate, function)
		for _, ring := range []sim.Job{
			{Name: "ring", InGroup: sim.DynamicPort + ringService, InTask: template},
			{Name: "ring", InGroup: sim.DynamicPort, InTask: ringService + template},
		} {
			sim.Run(t, 3, sim.Options{RestartsInPlace: true}, func(w *sim.World) {
				alone := run(w, ring)
				time.Sleep(settled)
				expectUntouched(w, "ring", alone)
				w.Expect(len(members(w, alone[0])) == 1, "alone, it sees %v", members(w, alone[0]))

				ring.Count = 3
				w.Must(w.Nodes()[0].Submit(ring))
				time.Sleep(settled)
				starts := len(w.Started("ring"))
				time.Sleep(settled)
				w.Expect(len(w.Started("ring")) == starts, "it goes on restarting: %v", w.Started("ring"))
				expectCount(w, "ring", 3)
				for _, p := range w.Running("ring") {
					w.Expect(len(members(w, p)) == 3, "%v sees %v", p, members(w, p))
				}
			})
		}
	}
}

func TestAnotherJobDoesNotSeeAnInstanceThatIsStarting(t *testing.T) {
	const waits = `
template {
  destination = "local/key"
  data        = "{{ key \"missing\" }}"
}`
	sim.Run(t, 1, sim.Options{}, func(w *sim.World) {
		w.Must(w.Nodes()[0].Submit(sim.Job{Name: "ring", InGroup: sim.DynamicPort + ringService, InTask: waits}))
		time.Sleep(time.Second)
		proxy := run(w, sim.Job{Name: "proxy", InTask: fmt.Sprintf(membersTemplate, "nomadService")})[0]
		w.Expect(len(members(w, proxy)) == 0, "the proxy sees %v", members(w, proxy))
	})
}
