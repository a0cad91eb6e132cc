package dashboard_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

const noRetry = "restart { attempts = 0 }\nreschedule { attempts = 0 }\n"

// oneNode starts a cluster of one, unless there is no browser to look at it with.
func oneNode(t *testing.T) (*harness.Cluster, *harness.Node) {
	t.Helper()
	rig.NeedProgram(t, browserProgram)
	c := harness.Loopback(t, 1).Start()
	return c, c.Nodes[0]
}

func TestOutcomesAreTheLatestAndInTrueWords(t *testing.T) {
	t.Parallel()
	c, n := oneNode(t)
	job{
		id: "retried", batch: true, count: 1, script: "test -e ${var.out}/tried || { touch ${var.out}/tried; exit 1; }",
		group: "restart { attempts = 0 }\nreschedule {\nattempts = 1\ninterval = \"1h\"\ndelay = \"5s\"\n}",
	}.submit(n)
	job{id: "slow", batch: true, count: 1, script: idle, group: noRetry + `max_run_duration = "1s"`}.submit(n)
	job{id: "none", count: 0, script: idle}.submit(n)
	job{
		id: "nightly", batch: true, count: 1, script: "test ! -e ${var.out}/broken", group: noRetry,
		top: "periodic {\ncrons = [\"0 3 1 1 *\"]\ntime_zone = \"Asia/Tokyo\"\n}",
	}.submit(n)
	p := signedIn(t, n)
	n.Run("job", "periodic", "force", "-detach", "nightly")
	for id, word := range map[string]string{"retried": "succeeded", "slow": "timed out", "none": "scaled to 0", "nightly": "last run succeeded"} {
		p.until(`[...document.querySelectorAll("tbody tr")].some(e => e.cells[0].innerText === %s && e.cells[1].innerText === %s)`, id, word)
	}

	c.Write("out/broken", "")
	n.Run("job", "periodic", "force", "-detach", "nightly")
	p.press(".notices a", "Job nightly")
	p.sees(".title", "last run failed")
	p.sees(".facts", "Next launch", "03:00:00 Asia/Tokyo")
	p.until(`[...document.querySelectorAll("tbody .badge")].map(e => e.textContent).join() === "failed,succeeded"`)
	harness.Must(t, harness.Contains(n.Run("job", "status", "nightly"), "dead (failed)", "dead (succeeded)"))
	p.press(".segments a", "succeeded")
	p.counts("tbody tr", 1)
	p.confirms("Acknowledge")
	p.sees(".notices", "acknowledged")
	p.press("main button", "Stop job")
	p.sees("dialog[open]", "launch no more jobs")
}

func TestRevertSaysWhatChanges(t *testing.T) {
	t.Parallel()
	_, n := oneNode(t)
	n.Run("namespace", "apply", "blue")
	lines := "one\ntwo\nthree\nfour\nfive\nsix\n"
	web := job{id: "web", count: 1, script: idle, top: fmt.Sprintf("meta { text = %q }", lines)}
	n.RunJob(web.String())
	web.top += "\nnamespace = \"blue\""
	n.RunJob(web.String())
	web.top = strings.Replace(web.top, "six", "seven", 1)
	plan := n.TryJob("plan", web.String()).Stdout
	harness.Must(t, harness.Contains(plan, "  five\n", "- six\n", "+ seven\n"))
	harness.Must(t, harness.Equal(strings.Contains(plan, "two") || strings.Contains(plan, "file's count"), false))
	n.RunJob(web.String())
	n.Run("job", "scale", "-namespace", "blue", "web", "3")

	p := signedIn(t, n)
	p.press(".sections a", "Allocs")
	p.sees("tbody .tag", "blue")
	p.press(".segments a", "default")
	p.counts("tbody tr", 1)
	p.visit("/ui/jobs/web@blue/versions")
	p.until(`[...document.querySelectorAll(".diff")][1].innerText.replace(/\s+/g, " ").includes("… three four five − six + seven")`)
	p.press("main button", "Revert")
	p.sees("dialog[open]", "web in namespace blue", "group app goes from 3 to 1", "2 allocs will stop")
	p.press("dialog button", "Cancel")
	p.press("main button", "Stop job")
	p.sees("dialog[open]", "3 allocs will stop")
}

func TestLogPaneOpensOnWhatFailedAndStays(t *testing.T) {
	t.Parallel()
	c, n := oneNode(t)
	const awaitGo = "while ! test -e ${var.out}/%s; do sleep 0.1; done"
	job{id: "hooked", count: 1, script: idle, group: fmt.Sprintf(`restart { attempts = 0 }
reschedule { delay = "1h" }
task "setup" {
  driver = "raw_exec"
  lifecycle { hook = "prestart" }
  logs {
    max_files     = 1
    max_file_size = 1
  }
  config {
    command = "/bin/sh"
    args    = ["-c", "seq 500; `+awaitGo+`; echo done; echo no table >&2; exit 1"]
  }
}`, "fail")}.submit(n)
	id := n.AwaitAllocs("hooked", "running", 1)[0].ID
	p := signedIn(t, n)
	p.visit("/ui/allocations/" + id)
	p.sees(".title", "starting")
	p.sees("task-log", "500")
	const pane = `document.querySelector("task-log")`
	p.run(pane + `.scrollTop = 300; window.before = {text: ` + pane + `.firstChild, top: ` + pane + `.getBoundingClientRect().top}`)
	c.Write("out/fail", "")
	p.sees(".notices", "Ended: task failed")
	p.sees("task-log", "done")
	p.until(pane + `.scrollTop === 300 && before.text.isConnected && Math.abs(` + pane + `.getBoundingClientRect().top - before.top) < 4`)

	p.do(chromedp.Reload())
	p.sees("task-log", "no table")
	p.confirms("Collect")
	p.press("main button[aria-disabled=true]", "Collect")
	p.sees("#toasts", "no files left")
}

func TestNoticesDataAndPlaceOnAPhone(t *testing.T) {
	t.Parallel()
	_, n := oneNode(t)
	for i := range 8 {
		job{id: fmt.Sprint("huge", i), count: 1, memory: 900_000, script: idle}.submit(n)
	}
	job{id: "many", batch: true, count: 60, script: "true"}.submit(n)
	n.RunJob(strings.Replace(job{id: "db", count: 1, script: idle}.String(), "{ size = 10 }", "{\nsize = 10\nsticky = true\n}", 1))
	n.AwaitAllocs("many", "complete", 60)
	p := signedIn(t, n)
	p.do(chromedp.EmulateViewport(360, 740))
	p.run(`document.querySelector(".tile").scrollIntoView()`)
	p.counts(`.tile :is([aria-label="Disk reserved"], [aria-label="Disk used"])`, 2)
	p.press(".notices summary", "And ")
	p.until(`[...document.querySelectorAll(".notices a")].filter(e => e.innerText.startsWith("Job huge") && e.checkVisibility()).length === 8`)

	p.press(".sections a", "Data")
	p.sees("tbody", "db.app[0]", "n1", "in use")
	p.until(`document.documentElement.scrollWidth <= 360`)
	p.press("td a", "n1")
	p.sees("main", "Memory used", "Data", "db.app[0]")

	p.press(".sections a", "Allocs")
	p.sees("h1", "Allocs")
	p.sees(".pager", "1–50 of 61")
	p.run(`scrollTo(0, 900)`)
	p.until(`history.state.scroll === 900`)
	p.until(`document.querySelector(".pulse").getBoundingClientRect().top >= 0`)
	p.do(chromedp.Reload())
	p.until(`scrollY === 900`)
	p.run(`[...document.querySelectorAll(".pager button")].at(-1).click()`)
	p.until(`location.search === "?page=2" && scrollY === 0 && document.querySelectorAll("tbody tr").length === 11`)
	p.run(`history.back()`)
	p.until(`location.search === "" && scrollY === 900`)
}

func TestNodeThatHangs(t *testing.T) {
	t.Parallel()
	_, n := oneNode(t)
	p := signedIn(t, n)
	p.press(".tile a", "n1")
	p.press("main button", "Drain")
	n.Signal(syscall.SIGSTOP)
	defer n.Signal(syscall.SIGCONT)
	p.press("dialog button", "Drain")
	p.press("dialog button", "Close")
	p.sees("#toasts", "has been sent")
	p.sees("#toasts", "This may have been done")
	p.sees(".pulse", "Stale")
	p.run(`document.querySelector(".sections a[href='/ui/jobs']").click()`)
	p.sees(".banner", "opens when it answers")
	p.sees("main h1", "n1")
	n.Signal(syscall.SIGCONT)
	p.sees("main h1", "Jobs")
}
