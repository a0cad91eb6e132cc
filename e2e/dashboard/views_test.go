package dashboard_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"caravan/e2e/harness"
)

func TestViews(t *testing.T) {
	t.Parallel()
	c := newCluster(t).Start()
	n := c.Nodes[0]
	p := signedIn(t, n)
	p.sees(".tiles", "n1", "n2", "n3", "GC backlog 0")
	p.sees("main", "No jobs yet")

	// All of this arrives in a page that is already open.
	job{id: "web", count: 3, script: "echo first; while ! test -e ${var.out}/go; do sleep 0.1; done; echo second; " + idle}.submit(n)
	job{id: "huge", count: 1, memory: 900_000, script: idle}.submit(n)
	job{id: "crash", count: 1, script: "echo oh no >&2; exit 3", group: "restart { attempts = 0 }\nreschedule { delay = \"1h\" }"}.submit(n)
	p.counts(`.tile [data-state=healthy]`, 3)
	p.sees(".notices", "Job huge", "cannot be placed", "Job crash", "below its count")

	p.press(".notices a", "Job huge")
	p.sees("main", "1 alloc of group app cannot be placed", "n1", "n2", "n3", "no room", "memory")
	p.do(chromedp.Evaluate[chromedp.Void]("history.back()"))
	p.press("td a", "crash")
	p.sees(".replica", "1 down")
	p.press("td a", "crash.app[0]")
	p.sees(".notices", "Ended: task failed")
	p.sees(".timeline", "Placed", "Started", "Exit Code: 3", "Ended: task failed")
	p.press(".segments a", "stderr")
	p.sees("task-log", "oh no")

	elsewhere := n.AwaitAllocs("web", "running", 3).On(c.Nodes[1])[0]
	p.visit("/ui/allocations/" + elsewhere.ID[:8])
	p.sees("task-log", "first")
	c.Write("out/go", "")
	p.sees("task-log", "first\nsecond\n")
	p.counts("alloc-usage polyline", 2)
	p.sees("alloc-usage", "of 100 MHz", "of 32 MiB")

	// The status and the log are all that stay open, and a hidden tab holds nothing.
	p.holds(2)
	p.hide(true)
	p.holds(0)
	p.hide(false)
	p.holds(2)

	p.press(".details a", "n2")
	p.sees("main", "web.app", "kernel.name", "CPU reserved")
	p.searches("crash")
	p.sees("td.name", "crash\n", "crash.app[0]")

	p.do(chromedp.EmulateViewport(360, 740))
	for _, path := range []string{
		"/ui/", "/ui/jobs", "/ui/allocations", "/ui/nodes/n1", jobPath("web"), jobPath("web") + "/versions", jobPath("huge") + "/why",
		"/ui/allocations/" + elsewhere.ID,
	} {
		p.follow(path)
		p.until(`[document.documentElement, ...document.querySelectorAll(".card")].every(e => e.scrollWidth <= Math.min(e.clientWidth, 360))`)
	}

	const dark = `getComputedStyle(document.documentElement).backgroundColor === "rgb(14, 17, 22)"`
	p.until("!(" + dark + ")")
	p.do(chromedp.Click(chromedp.CSS(`[aria-label="Switch theme"]`)))
	p.until(dark)
	p.do(chromedp.Reload())
	p.until(dark)
}

// hide tells the page what a browser does when its tab is hidden or shown.
func (p *tab) hide(hidden bool) {
	p.tb.Helper()
	state := map[bool]string{true: "hidden", false: "visible"}[hidden]
	p.run(`Object.defineProperty(document, "hidden", {value: %s === "hidden", configurable: true});
		document.dispatchEvent(new Event("visibilitychange"))`, state)
}

// follow visits a view, and waits until it is drawn.
func (p *tab) follow(path string) {
	p.tb.Helper()
	p.visit(path)
	p.counts("main .heading", 1)
}

func TestListsAndBadAddresses(t *testing.T) {
	t.Parallel()
	n := newCluster(t).Start().Nodes[0]
	job{id: "many", batch: true, count: 60, script: "true"}.submit(n)
	allocs := n.AwaitAllocs("many", "complete", 60)
	p := signedIn(t, n)

	p.press(".sections a", "Allocs")
	p.sees(".pager", "1–50 of 60")
	p.press(".pager button", "Next")
	p.counts("tbody tr", 10)
	p.until(`location.search === "?page=2" && document.activeElement.textContent === "Next"`)

	// The field keeps its focus and its text while the list around it changes.
	p.run(`document.querySelector("main input").focus()`)
	p.types("[7]")
	p.counts("tbody tr", 1)
	job{id: "more", batch: true, count: 8, script: "true"}.submit(n)
	p.sees("tbody", "many.app[7]", "more.app[7]")
	p.until(`document.activeElement.value === "[7]"`)
	p.types("x")
	p.sees("main", "No alloc matches")

	for path, message := range map[string]string{
		"/ui/allocations/" + sharedPrefix(allocs): "Pick one",
		"/ui/allocations/nothing":                 `No alloc has an ID that begins with "nothing"`,
		"/ui/allocations?state=asleep":            `There is no state "asleep"`,
		"/ui/allocations?page=99":                 "The list ends before this page",
		"/ui/jobs/many@elsewhere":                 `There is no job "many" in namespace "elsewhere"`,
		"/ui/nodes/n9":                            `No node has the name or ID "n9"`,
		"/ui/settings":                            "no page at this address",
	} {
		p.visit(path)
		p.sees("main", message)
	}
}

// sharedPrefix returns a digit that begins two IDs, of which there must be more than sixteen.
func sharedPrefix(allocs harness.Allocs) string {
	seen := map[byte]bool{}
	for _, a := range allocs {
		if seen[a.ID[0]] {
			return a.ID[:1]
		}
		seen[a.ID[0]] = true
	}
	return ""
}

func TestSaysWhenItsDataCannotBeTrusted(t *testing.T) {
	t.Parallel()
	c := newCluster(t).Start()
	n := c.Nodes[0]
	job{id: "web", count: 3, script: idle}.submit(n)
	stranded := n.AwaitAllocs("web", "running", 3).On(c.Nodes[2])[0]
	p := signedIn(t, n)
	p.sees(".pulse", "Live")

	c.Nodes[1].Crash()
	c.Nodes[2].Crash()
	p.sees(".banner", "Node n1 is cut off", "1 of 3 members")
	p.counts(".tile.silent", 2)
	p.press(".tile a", "n3")
	p.sees(".notices", "This node does not answer", "agent node forget n3")
	p.visit("/ui/allocations/" + stranded.ID)
	p.sees(".notices", "Node n3 does not answer", "its last report")
	p.until(`document.querySelector("task-log").dataset.note.includes("n3")`)

	c.Nodes[1].Start()
	p.sees(".pulse", "Live")
	p.counts(".banner *", 0)

	n.Kill()
	p.sees(".banner", "Node n1 does not answer", "stale")
	p.sees("main.stale h1", stranded.Name)
	n.Start()
	p.sees("main", "Your session has ended")
}
