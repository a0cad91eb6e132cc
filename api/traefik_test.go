package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/internal/rig"
)

// backendFile returns a job of two web servers that answer with a word. They are slow to start, and serve on for
// a while after they have left the catalog, which is Traefik's time to notice.
func backendFile(t *testing.T, word string) string {
	self, err := os.Executable()
	must(t, err)
	return shellFile("site", "sleep 0.5; exec "+self+" serve $NOMAD_ADDR_http "+word, parts{group: `count = 2
    shutdown_delay = "1500ms"
    update { min_healthy_time = "500ms" }
    migrate { min_healthy_time = "500ms" }
    network {
      port "http" {}
    }
    service {
      name     = "site"
      provider = "nomad"
      port     = "http"
      tags     = ["traefik.enable=true", "traefik.http.routers.site.rule=Path(` + "`/`" + `)"]
      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "1s"
      }
    }`})
}

func fetch(address string) (string, error) {
	response, err := http.Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

func TestTraefikLosesNoRequest(t *testing.T) {
	program := rig.NeedProgram(t, "traefik")
	for mode, watch := range map[string]string{"polling": "false", "watching": "true"} {
		t.Run(mode, func(t *testing.T) {
			if t.Parallel(); isolated(t) {
				routeThroughTraefik(t, "program="+program, "watch="+watch)
			}
		})
	}
}

func routeThroughTraefik(t *testing.T, vars ...string) {
	nodes := start(t, 2)
	n := nodes[0]
	file, err := os.ReadFile("testdata/traefik.nomad.hcl")
	must(t, err)
	n.run(string(file), vars...)
	proxy := await(n.client, "/v1/service/traefik", func(found []nomad.ServiceRegistration) bool { return len(found) == 1 })[0]
	address := fmt.Sprintf("%s:%d", proxy.Address, proxy.Port)
	n.run(backendFile(t, "old"))
	n.awaitDeployed("site", 0)

	// Traefik tells nobody when it is ready, and this is the pace of the steady requests too.
	pace := time.Tick(5 * time.Millisecond)
	for deadline := time.Now().Add(patience); ; <-pace {
		if _, err := fetch(address); err == nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	answers := make(chan map[string]int, 1)
	go func() {
		counts := map[string]int{}
		for ; ctx.Err() == nil; <-pace {
			word, err := fetch(address)
			if err != nil {
				word = err.Error()
			}
			counts[word]++
		}
		answers <- counts
	}()

	n.run(backendFile(t, "new"))
	n.awaitDeployed("site", 1)
	other := "/v1/node/" + string(n.agent.ID())
	if proxy.NodeID == string(n.agent.ID()) {
		other = "/v1/node/" + string(nodes[1].agent.ID())
	}
	put[struct{}](n.client, other+"/drain", `{"DrainSpec": {}}`)
	await(n.client, other, func(node nomad.Node) bool { return !node.Drain })
	stop()
	if counts := <-answers; len(counts) != 2 || counts["old"] == 0 || counts["new"] == 0 {
		t.Errorf("the answers were %v", counts)
	}
	n.stop("traefik")
}
