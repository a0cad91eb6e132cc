package e2e_test

import (
	"strings"
	"testing"

	"caravan/e2e/harness"
)

const noRetries = "restart {\nattempts = 0\nmode = \"fail\"\n}\nreschedule {\nattempts = 0\nunlimited = false\n}"

func TestWaitPrintsTheOutputAndExitsWithTheResult(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	n := c.Nodes[0]
	expect := func(got harness.Result, code int, words ...string) {
		t.Helper()
		harness.Must(t, harness.Contains(got.Stdout+got.Stderr, words...))
		harness.Must(t, harness.Equal(got.Code, code))
	}
	batch := func(id, script, more string) string {
		return harness.Job{ID: id, Type: "batch", Script: script, Job: more, Group: noRetries, On: c.Nodes[1]}.String()
	}
	good, bad := batch("good", "echo first; echo last >&2; echo x >> $OUT/ran", ""), batch("bad", "echo oops; echo x >> $OUT/ran; exit 3", "")
	for range 2 { // the second time, the work has run already
		expect(n.TryJob("run", good, "-wait"), 0, "| first", "! last", "has succeeded")
		expect(n.TryJob("run", bad, "-wait"), 1, "| oops", "has failed")
	}
	harness.Must(t, harness.Equal(len(c.Lines("ran")), 2))
	expect(n.TryJob("run", batch("next", "true", `meta { caravan_after = "bad" }`), "-wait"), 2, `job "bad", which has failed`)
	expect(n.Try("status"), 0, "job next", `it waits for job "bad"`)
	expect(n.TryJob("run", harness.Job{ID: "service"}.String(), "-wait"), 1, "-wait is for a batch")

	n.RunJob(batch("exit", "exit $NOMAD_META_code", `parameterized { meta_required = ["code"] }`))
	expect(n.Try("job", "dispatch", "-wait", "-meta", "code=0", "exit"), 0)
	expect(n.Try("job", "dispatch", "-wait", "-meta", "code=1", "exit"), 1)
	n.RunJob(batch("nightly", "echo backed up", `periodic { crons = ["0 0 1 1 *"] }`))
	expect(n.Try("job", "periodic", "force", "-wait", "nightly"), 0, "| backed up")
}

func TestAPreStopActionRunsFirstAndDelaysNoStop(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	for id, action := range map[string]string{"quick": "echo action >> $OUT/quick", "hung": "echo action >> $OUT/hung; sleep 7200"} {
		n.RunJob(harness.Job{
			ID: id, Script: "trap 'echo signal >> $OUT/$NOMAD_JOB_ID; exit' INT TERM; sleep 7200 & wait",
			Task: "kill_timeout = \"5s\"\nmeta { caravan_pre_stop = \"leave\" }\naction \"leave\" {\ncommand = \"/bin/sh\"\nargs = [\"-c\", \"" + action + "\"]\n}",
		}.String())
		n.Run("job", "stop", id)
		harness.Must(t, harness.Equal(len(c.Tasks(id)), 0))
	}
	harness.Must(t, harness.Equal(strings.Join(c.Lines("quick"), " "), "action signal"))
	harness.Must(t, harness.Contains(strings.Join(c.Lines("hung"), " "), "action"))
}

func TestOneFileHoldsAMigrationAndItsService(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	version := func(v string) string {
		migration := "group \"migrate\" {\nupdate { min_healthy_time = \"100ms\" }\n" + harness.Task("idle", harness.Idle, "") + "\n" +
			harness.Task("migrate", "sleep 0.5; echo migrate"+v+" >> $OUT/log", `lifecycle { hook = "prestart" }`) + "\n}"
		return harness.Job{ID: "web", Script: "echo web" + v + " >> $OUT/log; " + harness.Idle, Job: migration, Group: `meta { caravan_after = "migrate" }`}.String()
	}
	c.Nodes[0].RunJob(version("1"))
	harness.Must(t, harness.Contains(c.Nodes[0].TryJob("plan", version("2")).Stdout, `it waits for group "migrate"`))
	c.Nodes[0].RunJob(version("2"))
	harness.Until(t, "both versions, in order", func() error {
		return harness.Equal(strings.Join(c.Lines("log"), " "), "migrate1 web1 migrate2 web2")
	})
}
