package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

func TestLogsAreReadByTime(t *testing.T) {
	t.Parallel()
	n := harness.Loopback(t, 1).Start().Nodes[0]
	// Each line waits until the one before is in its log, so their order is certain.
	n.RunJob(`job "report" {
  type = "batch"
  parameterized { meta_required = ["run"] }
  group "g" {
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          say() { echo $1$NOMAD_META_run; until grep -qs $1 $NOMAD_ALLOC_DIR/logs/*; do sleep 0.01; done; sleep 0.01; }
          say a; say b >&2; say c
        SH
        ]
      }
    }
  }
}`)
	var last string
	for _, run := range []string{"1", "2"} {
		id := regexp.MustCompile(`report/\S+`).FindString(n.Run("job", "dispatch", "-detach", "-meta", "run="+run, "report"))
		last = n.AwaitAllocs(id, "complete", 1)[0].ID
	}
	expect := func(want string, args ...string) (stamps []string) {
		t.Helper()
		var got []string
		for line := range strings.Lines(n.Run(args...)) {
			words := strings.Fields(line)
			stamps, got = append(stamps, words[0]), append(got, words[len(words)-1])
		}
		harness.Must(t, harness.Equal(strings.Join(got, " "), want))
		return stamps
	}
	expect("a2 b2 c2", "job", "logs", "report")
	stamps := expect("a1 b1 c1 a2 b2 c2", "job", "logs", "-since", "1h", "-timestamps", "report")
	expect("b1 c1 a2", "job", "logs", "-since", stamps[1], "-until", stamps[4], "report")
	expect("c2", "alloc", "logs", "-since", stamps[4], last)
	harness.Must(t, harness.Equal(expect("a2", "alloc", "logs", "-until", stamps[5], "-n", "1", "-timestamps", last)[0], stamps[3]))
	harness.Must(t, harness.Contains(n.Try("job", "logs", "-since", "soon", "report").Stderr, `"soon" is no time`))

	n.Run("gc")
	harness.Must(t, harness.Contains(n.Try("alloc", "logs", last).Stderr, "have been collected"))
}
