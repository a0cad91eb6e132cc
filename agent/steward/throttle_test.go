package steward

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALargeJobRestsInProportionToItsLastPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &testCluster{t: t, out: new(strings.Builder), labels: map[string]string{}, requests: map[string]Request{}}
		c.start([]string{"a"})
		n, key := c.node("a"), keyOf("web")
		n.run("submit", []string{"web", "count=40", "memory=1"})
		const took = 10 * time.Millisecond
		read := n.step(jobDue{key: key}).then
		time.Sleep(took)
		n.handle(read)

		passes := func(due jobDue) bool { return n.step(due).then != nil }
		if passes(jobDue{key: key, throttled: true}) || !passes(jobDue{key: key}) {
			t.Error("while it rests, only a person's request should get it a pass")
		}
		sleep := n.machine.agenda.sleep(time.Since(n.started))
		if sleep != restFactor*took {
			t.Errorf("it is to be woken in %v", sleep)
		}
		time.Sleep(sleep)
		if !passes(jobDue{key: key, throttled: true}) {
			t.Error("it gets no pass after its rest")
		}
	})
}
