package chaos

import (
	"strings"
	"testing"
	"time"
)

// settled is how each history begins.
const settled = `
	0 start n1 web w1 -
	0 start n2 web w2 -
	0 start n3 web w3 -
	0 start n1 db d1 -
	0 start n2 ledger l1 -
	0 start n1 edge e1 -
	1 calm -`

func TestAudit(t *testing.T) {
	for name, test := range map[string]struct{ history, problem string }{
		"a partition that heals well": {history: `
			10 fault -; 10 outvoted n1; 14 start n4 web w4 -; 14 start n4 db d2 -; 15 start n4 c/periodic-15 t1 t
			20 mend -; 21 stop n1 web w1 -; 21 stop n1 db d1 -; 21 start n1 c/periodic-21 t2 u`},
		"a reboot": {history: `
			10 fault n2; 10 off n2; 20 mend n2; 21 start n2 ledger l1 -; 21 start n2 web w2 -`},
		"batch work that a fault interrupts": {history: `
			9 start n4 b b1 b0; 10 fault -; 11 done n4 b b1 b0; 14 start n5 b b2 b0`},
		"a second process": {`10 fault n1; 11 start n1 web w1 -`, "running already"},
		"a full node":      {`9 start n1 x a -; 9 start n1 x b -; 9 start n1 x c -; 9 start n1 x d -`, "overcommitted"},
		"a port in use":    {`9 start n1 edge e2 -`, "port"},
		"replace = false":  {`10 fault n2; 14 start n3 ledger l2 -`, "two copies"},
		"a needless move":  {`10 hiccup n1; 11 start n4 web w4 -`, "moved"},
		"a move after a calm": {`
			10 fault n1; 11 mend n1; 12 calm -; 13 start n4 web w4 -`, "moved"},
		"both sides replace": {`10 fault -; 14 start n2 db d2 -; 14 start n4 db d3 -`, "more than once"},
		"both copies stop": {`
			10 fault -; 14 start n4 web w4 -; 20 mend -; 21 stop n1 web w1 -; 21 stop n4 web w4 -`, "dipped"},
		"a slot starts twice": {`9 hiccup n4; 9 start n4 b b1 b0; 10 start n5 b b2 b0`, "started again"},
		"finished work runs again": {`
			2 start n4 b b1 b0; 3 done n4 b b1 b0; 10 fault n4; 14 start n5 b b2 b0`, "started again"},
		"a minority's tick": {`10 fault -; 10 outvoted n1; 15 start n1 c/periodic-15 t1 t`, "minority"},
		"data that moves whole": {history: `
			2 start n4 store s1 s[0] 0; 3 wrote n4 store s1 s[0] 1; 4 stop n4 store s1 s[0] 1; 5 start n5 store s2 s[0] 1`},
		"a record that was never acknowledged": {history: `
			2 start n4 store s1 s[0] 0; 3 wrote n4 store s1 s[0] 1; 4 fault n4; 4 off n4; 5 start n4 store s1 s[0] 2`},
		"a move that misses the last record": {`
			2 start n4 store s1 s[0] 1; 3 wrote n4 store s1 s[0] 2; 4 stop n4 store s1 s[0] 2; 5 start n5 store s2 s[0] 1`, "started without"},
		"two indexes swap disks": {`
			2 wrote n4 queue q1 q[0] 9; 2 wrote n5 queue q2 q[1] 5; 5 start n4 queue q3 q[1] 9; 5 start n5 queue q4 q[0] 5`, "started without"},
		"data is collected under its task": {`
			2 start n4 store s1 s[0] 0; 3 wrote n4 store s1 s[0] 1; 4 wrote n4 store s1 s[0] 1`, "has lost"},
		"a successor comes early": {`2 start n4 store s1 s[0] 0; 3 fault n4; 9 start n5 store s2 s[0] 0`, "two writers"},
	} {
		t.Run(name, func(t *testing.T) {
			text := strings.TrimSpace(settled) + "\n" + strings.ReplaceAll(strings.TrimSpace(test.history), ";", "\n") + "\n"
			history, err := parse(text, time.Unix(0, 0))
			if err != nil {
				t.Fatal(err)
			}
			found := Audit(history)
			if test.problem == "" && len(found) > 0 || test.problem != "" && (len(found) != 1 || !strings.Contains(found[0].Problem, test.problem)) {
				t.Errorf("want %q, got %v", test.problem, found)
			}
		})
	}
}
