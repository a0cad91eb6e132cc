package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"testing"

	cerrdefs "github.com/containerd/errdefs"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func TestContainersLogsPlotsAndImage(t *testing.T) {
	t.Parallel()
	rig.NeedProgram(t, browserProgram)
	engine := rig.StartDocker(t)
	image := engine.StartRegistry(t, "", "").PushBusybox(t, "app:1")
	c := harness.Loopback(t, 1)
	n := c.Nodes[0]
	n.Wrap, n.Config = engine.Command, fmt.Sprintf("plugin \"docker\" {\nconfig { endpoint = %q }\n}", engine.Endpoint)
	c.Start()
	forwardAPI(t, n, engine)
	n.RunJob(fmt.Sprintf(`job "box" {
  group "app" {
    task "main" {
      driver       = "docker"
      kill_timeout = "1ms"
      config {
        image = %q
        args  = ["sh", "-c", "echo out; echo err >&2; while :; do head -c 3000000 /dev/zero | md5sum >/dev/null; sleep 0.2; done"]
      }
      resources { memory = 64 }
    }
  }
}`, image), "-detach")

	p := signedIn(t, n)
	p.press("td a", "box")
	p.sees(".replica", "healthy")
	p.press(".replica", "#0")
	p.sees("task-log", "out")
	p.press(".segments a", "stderr")
	p.sees("task-log", "err")
	p.counts("alloc-usage polyline", 2)
	p.until(`[...document.querySelectorAll("alloc-usage strong")].every(e => parseFloat(e.textContent) > 0)`)
	p.sees("alloc-usage", "of 64 MiB")

	// The image is garbage only once no job needs it.
	p.visit("/ui/nodes/n1")
	p.press("main button", "Collect")
	p.sees("dialog[open]", "There is nothing to collect")
	n.Run("job", "stop", "box")
	p.visit("/ui/nodes/n1")
	p.sees("node-usage", "Collect would free", "the files of 1 ended alloc", "app:1")
	p.press("main button", "Collect")
	p.sees("dialog[open]", "the files of 1 ended alloc", "app:1")
	p.press("dialog button", "Collect")
	p.sees("#toasts", "Collected 2 items")
	_, err := engine.Client.ImageInspect(t.Context(), image)
	harness.Must(t, harness.Equal(cerrdefs.IsNotFound(err), true))
}

// forwardAPI lets the browser reach a node that runs in the engine's network namespace, at the node's own address.
func forwardAPI(t *testing.T, n *harness.Node, engine *rig.Docker) {
	t.Helper()
	address := netip.AddrPortFrom(n.Addr, harness.HTTPPort)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address.String()})
	proxy.Transport = &http.Transport{DialContext: engine.DialContext, DisableKeepAlives: true}
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	serve(t, address, proxy)
}
