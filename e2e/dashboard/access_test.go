package dashboard_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/chromedp/chromedp"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

func TestSessionsAndRoles(t *testing.T) {
	t.Parallel()
	n := newCluster(t).Start().Nodes[0]
	job{id: "web", count: 1, script: idle}.submit(n)
	alloc := n.AwaitAllocs("web", "running", 1)[0]
	p := openTab(t, n)

	p.visit("/ui/jobs")
	p.sees("main", "Sign in", "agent ui")

	link := adminLink(n)
	p.visit(link)
	p.sees(".bar", "admin", "n1")
	p.until(`document.cookie === "" && location.search === "" && location.hash === ""`)

	// Another port of the same host is the same site, so the browser does send the cookie along.
	p.visit(servePage(t, n.Addr, fmt.Sprintf(`<form method=post action="%s/v1/allocation/%s/stop"><button>Win</button></form>`, p.origin, alloc.ID)))
	p.press("button", "Win")
	p.sees("body", "cannot be used from another site")
	untouched, _, err := n.API().Allocations().Info(alloc.ID, nil)
	harness.Must(t, err)
	harness.Must(t, harness.Equal(untouched.DesiredStatus, "run"))

	p.visit("/ui/")
	p.do(chromedp.Click(chromedp.CSS(`[aria-label="Sign out"]`)))
	p.sees("main", "Sign in")
	p.visit(link)
	p.sees("main", "This link has expired")

	link, _ = linkWithRole(t, n, wire.Deploy)
	p.visit(link)
	p.press(".tile a", "n2")
	p.press("button[aria-disabled=true]", "Drain")
	p.sees("#toasts", "needs the admin role")
	p.visit(jobPath("web"))
	p.sees("button[aria-disabled=false]", "Scale", "Stop job")

	link, token := linkWithRole(t, n, wire.ReadOnly)
	p.visit(link)
	p.press("td a", "web")
	p.press("button[aria-disabled=true]", "Stop job")
	p.sees("#toasts", "needs the deploy role, and you have read-only")
	p.counts("dialog[open], main button[aria-disabled=false]", 0)
	p.until(`await fetch("/v1/job/web", {method: "DELETE", headers: {"X-Caravan-Session": localStorage.session}})
		.then(r => r.text()).then(text => text.includes("needs the deploy role"))`)

	n.Run("token", "revoke", string(token.ID))
	p.sees("main", "Your session has ended")
	p.until(`!document.body.innerText.includes("web")`)
}

// servePage serves some HTML on another port of an address, and returns its URL.
func servePage(t *testing.T, addr netip.Addr, html string) string {
	return serve(t, netip.AddrPortFrom(addr, 0), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html>", html)
	}))
}

// serve serves at an address until the test ends, and returns its URL.
func serve(t *testing.T, address netip.AddrPort, handler http.Handler) string {
	listener, err := net.Listen("tcp", address.String())
	harness.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const (
		markup = `<img src=x onerror=alert(1)>`
		id     = `<svg/onload=alert(1)>?a#b%41@"c`
	)
	c := newCluster(t)
	n := c.Nodes[0]
	n.Client = fmt.Sprintf("meta { note = %q }", markup)
	c.Start()
	hostile := job{
		id: id, count: 1, top: fmt.Sprintf("meta { note = %q }", markup),
		script: fmt.Sprintf(`printf '\033[31m%s\033[0m\a\n'; %s`, markup, idle),
	}
	job{id: id, count: 1, script: idle}.submit(n)
	hostile.submit(n)
	p := signedIn(t, n)
	shows := func(selector, text string) {
		t.Helper()
		p.sees(selector, text)
		p.counts("main img, main script, main [onload], main [onerror]", 0)
	}

	p.press(".tile a", "n1")
	shows(".pairs", markup)
	p.press(".sections a", "Jobs")
	p.press("td a", id)
	shows("h1", id)
	shows(".pairs", markup)
	p.do(chromedp.Reload())
	p.press(".tabs a", "Versions")
	shows(".diff", markup)
	p.press("main button", "Stop job")
	shows("dialog h2", id)
	p.press("dialog button", "Cancel")
	p.press(".tabs a", "Overview")
	p.counts(".replica", 1)
	p.sees(".replica", "healthy · v1")
	p.press(".replica", "#0")
	shows("task-log", markup+"\ufffd\n")
	p.until(`!document.querySelector("task-log").textContent.includes("[31m")`)
	p.searches(markup)
	shows("h1", markup)
}
