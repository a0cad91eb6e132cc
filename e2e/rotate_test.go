package e2e_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"caravan/e2e/harness"
)

// databaseVariable, in its environment, makes the test binary the program of a task.
const databaseVariable = "CARAVAN_TEST_DATABASE"

// runReplica has its password from the start, takes a while to listen, and answers a request by logging in to the database.
func runReplica(database string) {
	time.Sleep(300 * time.Millisecond)
	panic(http.ListenAndServe(os.Getenv("NOMAD_ADDR_http"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if _, ok := fetch(database + "/" + os.Getenv("PASSWORD")); !ok {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, os.Getenv("PASSWORD"))
	})))
}

func fetch(addr string) (body string, ok bool) {
	client := http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get("http://" + addr)
	if err != nil {
		return "", false
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return string(text), err == nil && reply.StatusCode == http.StatusOK
}

// serveDatabase returns the address of a server that lets in the passwords "old" and "new".
func serveDatabase(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // It ends with the test.
		if r.URL.Path != "/old" && r.URL.Path != "/new" {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	return listener.Addr().String()
}

// answers asks all replicas at once, and returns the passwords of those that could log in.
func answers(replicas []string) string {
	var asking sync.WaitGroup
	passwords := make([]string, len(replicas))
	for i, addr := range replicas {
		asking.Go(func() {
			if password, ok := fetch(addr); ok {
				passwords[i] = password
			}
		})
	}
	asking.Wait()
	return strings.Join(strings.Fields(strings.Join(passwords, " ")), " ")
}

func TestTwoOfThreeReplicasAnswerWhileAPasswordIsRotated(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	n := c.Nodes[0]
	program, err := os.Executable()
	harness.Must(t, err)
	n.Run("var", "put", "nomad/jobs/shop", "password=old")
	n.RunJob(harness.Job{
		ID: "shop", Count: 3, Update: `healthy_deadline = "10s"`,
		Script: "echo $NOMAD_ADDR_http >> $OUT/replicas; " + databaseVariable + "=" + serveDatabase(t) + " exec " + program,
		Group: `
			network {
			  port "http" {}
			}
			service {
			  name = "shop"
			  port = "http"
			  check {
			    type     = "http"
			    path     = "/"
			    interval = "1s"
			    timeout  = "5s"
			  }
			}`,
		Task: `
			template {
			  destination = "secrets/env"
			  env         = true
			  splay       = "0s"
			  data        = "PASSWORD={{ (nomadVar \"nomad/jobs/shop\").password }}"
			}`,
	}.String())
	replicas := awaitLines(t, c, "replicas", 3)
	allHave := func(passwords string) {
		harness.Until(t, "the answers "+passwords, func() error { return harness.Equal(answers(replicas), passwords) })
	}
	allHave("old old old")

	var load sync.WaitGroup
	done := make(chan struct{})
	defer load.Wait()
	defer close(done)
	load.Go(func() {
		for {
			if got := answers(replicas); len(strings.Fields(got)) < 2 {
				t.Errorf("only these answer: %q", got)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	})

	// A mistyped password takes one replica down and no more. The right one then brings that back, and goes round.
	n.Run("var", "put", "-force", "nomad/jobs/shop", "password=mistyped")
	harness.Until(t, "word of the replica", func() error { return harness.Contains(n.Run("job", "why", "shop"), "has not come back") })
	awaitOutput(t, c.Nodes[1], "status -strict", "restarts for a change are held up")
	expect(t, "the answers", answers(replicas), "old old")
	n.Run("var", "put", "-force", "nomad/jobs/shop", "password=new")
	allHave("new new new")
}
