package dashboard_test

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"caravan/e2e/harness"
)

func TestActions(t *testing.T) {
	t.Parallel()
	n := newCluster(t).Start().Nodes[0]
	web := job{id: "web", count: 2, canaries: 1, script: "echo old; " + idle}
	n.RunJob(web.String())
	p := signedIn(t, n)
	p.press("td a", "web")

	// Nothing happens without a yes, and the keyboard goes back to where it was.
	p.press("main button", "Stop job")
	p.sees("dialog[open]", "Stop web?")
	p.types(kb.Escape)
	p.until(`!document.querySelector("dialog").open && document.activeElement.textContent === "Stop job"`)

	p.press("main button", "Scale")
	p.types("3\r")
	p.sees("#toasts", "web.app is scaled to 3")
	p.counts(".replica.good", 3)
	n.AwaitAllocs("web", "running", 3)

	web.count, web.script = 3, "echo new; "+idle
	web.submit(n)
	p.sees("main", "Rollout of version 2", "1 of 3 healthy", "v2 canary")
	p.confirms("Promote")
	p.until(`[...document.querySelectorAll(".replica small")].map(e => e.textContent).join() === Array(3).fill("healthy · v2").join()`)

	// A revert that was asked for before someone else's change is refused, in the dialog.
	p.press(".tabs a", "Versions")
	p.sees(".diff .deleted", "echo old")
	p.sees(".diff .added", "echo new")
	p.press("main button", "Revert")
	n.Run("job", "scale", "-detach", "web", "2")
	p.press("dialog button", "Revert")
	p.sees("dialog[open]", "That did not work", "version")
	p.press("dialog button", "Cancel")
	p.sees("main", "Version 3")
	p.confirms("Revert")
	p.sees("main", "Version 4")
	p.press(".tabs a", "Overview")
	p.counts(".replica.good", 3)

	p.press(".replica", "#")
	p.confirms("Restart")
	p.sees(".timeline", "Restart Signaled")
	p.confirms("Stop alloc")
	p.sees(".notices", "Ended: alloc stopped")
	p.sees(".facts", "Replaced by")
	p.confirms("Collect")
	p.sees("#toasts", "are collected")

	p.visit("/ui/nodes/n2")
	p.confirms("Drain")
	p.sees(".title", "ineligible")
	p.sees("tbody", "drained")
	p.confirms("Collect")
	p.sees("#toasts", "on n2, and freed")
	p.confirms("Make eligible")
	p.sees(".stats", "takes new work")

	p.visit(jobPath("web"))
	p.confirms("Stop job")
	p.sees(".title", "stopped")
	p.counts(".replica", 0)
	stopped, _, err := n.API().Jobs().Info("web", nil)
	harness.Must(t, err)
	harness.Must(t, harness.Equal(*stopped.Stop, true))
}
