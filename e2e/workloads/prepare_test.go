package workloads_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"caravan/e2e/harness"
)

func TestAMistypedImageFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	image := s.engine.StartRegistry(t, "", "").PushBusybox(t, "app:1")
	version := func(image string) job {
		return job{
			name: "app", group: block("network", `port "http" { to = 80 }`) + service("app") + block("update", `min_healthy_time = "10ms"`),
			tasks: []task{{image: image, script: "echo here > /tmp/page; httpd -p 80 -h /tmp; " + idle, config: `ports = ["http"]`}},
		}
	}
	s.RunJob(version(image).String())
	first, page := s.AwaitAllocs("app", "running", 1)[0].ID, s.address("app")+"/page"
	s.awaitPage(page, "here")

	deployed := make(chan struct{})
	var load sync.WaitGroup
	load.Go(func() {
		for over := false; !over; {
			select {
			case <-deployed:
				over = true
			default:
			}
			if _, err := s.fetch(page); err != nil {
				t.Errorf("a request failed: %v", err)
				return
			}
		}
	})
	result := s.TryJob("run", version(strings.TrimSuffix(image, "1")+"typo").String())
	close(deployed)
	load.Wait()
	s.must(harness.Equal(result.Code, 1))
	s.must(harness.Contains(result.Stdout, "app:typo", "the old allocs go on"))
	s.must(harness.Equal(s.AwaitAllocs("app", "running", 1)[0].ID, first))
}

func TestAnArtifactIsFetchedOnceAndBeforeTheOldAllocStops(t *testing.T) {
	t.Parallel()
	s := plainSite(t, 1).start()
	var fetches atomic.Int32
	asked, answer := make(chan struct{}, 1), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/missing" {
			http.NotFound(w, r)
			return
		}
		fetches.Add(1)
		asked <- struct{}{}
		<-answer
		w.Write([]byte("second\n")) //nolint:errcheck // The task looks.
	}))
	defer server.Close()
	version := func(more string) job {
		return job{name: "app", group: block("update", `min_healthy_time = "10ms"`), tasks: []task{{script: "cat local/app; " + idle, more: more}}}
	}
	from := func(path string) string { return block("artifact", `source = "`+server.URL+path+`"`) }
	s.RunJob(version("").String())
	first := s.AwaitAllocs("app", "running", 1)[0].ID

	s.RunJob(version(from("/missing")).String(), "-detach")
	s.awaitSaying([]string{"job", "status", "app"}, "404")
	s.RunJob(version(from("/app")).String(), "-detach")
	<-asked
	still := s.AwaitAllocs("app", "running", 1)[0]
	close(answer)
	s.must(harness.Equal(still.ID+" "+still.DesiredStatus, first+" run"))
	s.AwaitAllocs("app", "complete", 1)
	s.awaitLog(s.AwaitAllocs("app", "running", 1)[0].ID, "main", "second\n")
	s.must(harness.Equal(fetches.Load(), 1))
}
