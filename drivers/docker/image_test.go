package docker

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/image"

	"caravan/drivers"
	"caravan/drivers/drivertest"
)

func (n *node) garbage(wanted ...json.RawMessage) []drivers.Garbage {
	garbage, err := n.driver.Garbage(n.tb.Context(), wanted)
	must(n.tb, err)
	return garbage
}

func (n *node) has(name string) bool {
	_, err := n.engine.Client.ImageInspect(n.tb.Context(), name)
	return err == nil
}

// pulls starts tasks all at once, and returns how many pulls that took.
func (n *node) pulls(tasks ...*drivertest.Task) int {
	var count atomic.Int32
	var starts sync.WaitGroup
	for _, task := range tasks {
		starts.Go(func() {
			_, err := n.Driver.Start(drivertest.Context(n.tb), task.Spec, func(event string) {
				if strings.HasPrefix(event, "Downloading image ") {
					count.Add(1)
				}
			})
			if err != nil {
				n.tb.Error(err)
			}
		})
	}
	starts.Wait()
	return int(count.Load())
}

func TestPullAndCollect(t *testing.T) {
	n := newNode(t, NodeConfig{GC: &NodeGC{ImageDelay: "1h"}})
	registry := n.engine.StartRegistry(t, "", "")
	name := registry.PushBusybox(t, "app:1")
	n.fails(n.task("", block{"image": registry.Host + "/missing:1"}), "missing:1", false)

	use := func(force bool) *drivertest.Task { return n.task("true", block{"image": name, "force_pull": force}) }
	tasks := []*drivertest.Task{use(false), use(false), use(false), use(true)}
	drivertest.Equal(t, "pulls for two starts at once", n.pulls(tasks[:2]...), 1)
	drivertest.Equal(t, "pulls of an image that is there", n.pulls(tasks[2]), 0)
	drivertest.Equal(t, "forced pulls", n.pulls(tasks[3]), 1)
	drivertest.Equal(t, "garbage while in use", len(n.garbage()), 0)

	n.Restart()
	for _, task := range tasks {
		n.destroy(task)
	}
	garbage := n.garbage()
	if len(garbage) != 1 || garbage[0].Description != "image "+name || garbage[0].Bytes == 0 || time.Until(garbage[0].Due) < 50*time.Minute {
		t.Fatalf("garbage: %+v", garbage)
	}
	drivertest.Equal(t, "garbage while a job wants it", len(n.garbage(tasks[0].Spec.Config)), 0)
	again := use(false)
	again.Start()
	must(t, n.driver.Collect(t.Context(), garbage[0].ID))
	drivertest.Equal(t, "kept when back in use", n.has(name), true)
	n.destroy(again)
	must(t, n.driver.Collect(t.Context(), garbage[0].ID))
	drivertest.Equal(t, "kept", n.has(name), false)
	drivertest.Equal(t, "garbage left", len(n.garbage()), 0)
}

func TestOnlyTheNewestImageOfAWantedNameStays(t *testing.T) {
	const app, other = "docker.io/library/app:latest", "docker.io/library/other:1"
	rest := withoutWanted([]broughtImage{{Name: app, ID: "old"}, {Name: app, ID: "new"}, {Name: other, ID: "other"}},
		[]json.RawMessage{[]byte(`{"image": "app"}`), []byte(`{"image": "other:${FROM_A_TEMPLATE}"}`), []byte(`{}`)})
	drivertest.Equal(t, "what may go", len(rest) == 2 && rest[0].ID == "other" && rest[1].ID == "old", true)
}

func TestLogins(t *testing.T) {
	engine, dir := shared.Get(t), t.TempDir()
	registry := engine.StartRegistry(t, "ci", "s3cret")
	private := block{"image": registry.PushBusybox(t, "private:latest")}
	write := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
		return filepath.Join(dir, name)
	}
	write("docker-credential-good", "#!/bin/sh\necho '{\"Username\": \"ci\", \"Secret\": \"s3cret\"}'")
	write("docker-credential-broken", "#!/bin/sh\necho locked; exit 1")
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))

	n := newNode(t, NodeConfig{})
	n.fails(n.task("", private), "no basic auth credentials", false)
	n.fails(n.task("", block{"image": private["image"], "auth": block{"username": "ci", "password": "wrong"}}), "nauthorized", false)
	printed(t, n.task("true", block{"image": private["image"], "auth": []block{{"username": "ci", "password": "s3cret"}}}))
	elsewhere := block{"username": "ci", "password": "s3cret", "server_address": "localhost:1"}
	printed(t, n.task("true", block{"image": private["image"], "force_pull": true, "auth": elsewhere}))

	pair := base64.StdEncoding.EncodeToString([]byte("ci:s3cret"))
	for _, auth := range []NodeAuth{
		{Config: write("auths.json", fmt.Sprintf(`{"auths": {"https://%s/v1/": {"auth": %q}}}`, registry.Host, pair))},
		{Config: write("helpers.json", fmt.Sprintf(`{"credHelpers": {%q: "good"}, "credsStore": "broken"}`, registry.Host))},
		{Helper: "good"},
	} {
		n := newNode(t, NodeConfig{Auth: &auth})
		drivertest.Equal(t, "pulls", n.pulls(n.task("true", private)), 1)
	}
	n = newNode(t, NodeConfig{Auth: &NodeAuth{Helper: "broken"}})
	n.fails(n.task("", block{"image": private["image"], "force_pull": true}), "locked", true)
	n.fails(n.task("", block{"image": private["image"], "auth_soft_fail": true}), "no basic auth credentials", false)
}

func TestStalledPull(t *testing.T) {
	n := newNode(t, NodeConfig{})
	silent := n.engine.Listen(t)
	defer silent.Close()
	name := silent.Addr().String() + "/app:1"
	n.fails(n.task("", block{"image": name, "image_pull_timeout": "100ms"}), "did not arrive within 100ms", true)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, err := n.Driver.Start(ctx, n.task("", block{"image": name}).Spec, func(string) { stop() })
	drivertest.Equal(t, "interrupted", errors.Is(err, context.Canceled), true)

	n = newNode(t, NodeConfig{PullActivityTimeout: "100ms"})
	n.fails(n.task("", block{"image": name}), "nothing arrived for 100ms", true)
}

func TestStalledLayer(t *testing.T) {
	n := newNode(t, NodeConfig{PullActivityTimeout: "3s", ImagePullTimeout: "1m"})
	registry := n.engine.StartRegistry(t, "", "")
	name := registry.PushBusybox(t, "app:1")
	stalling := registry.Behind(t, func(r *http.Response) error {
		if r.Request.Method == http.MethodGet && r.ContentLength > 100_000 {
			r.Body = io.NopCloser(io.MultiReader(io.LimitReader(r.Body, 100_000), stall{r.Request.Context()}))
		}
		return nil
	})
	n.fails(n.task("", block{"image": strings.Replace(name, registry.Host, stalling, 1)}), "nothing arrived for 3s", true)
}

// stall is a stream that gives nothing until its reader leaves.
type stall struct{ ctx context.Context }

func (s stall) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func TestPrepare(t *testing.T) {
	n := newNode(t, NodeConfig{})
	registry := n.engine.StartRegistry(t, "", "")
	name := registry.PushBusybox(t, "app:latest")
	var events []string
	note := func(event string) { events = append(events, event) }
	prepare := func(task *drivertest.Task) error {
		return n.driver.Prepare(drivertest.Context(t), drivers.TaskSpec{ID: task.Spec.ID, Config: task.Spec.Config}, note)
	}
	for reason, config := range map[string]block{
		"mistyped:1":       {"image": registry.Host + "/mistyped:1"},
		"allow_privileged": {"privileged": true},
		volumesConsent:     {"volumes": []string{"/srv:/srv"}},
	} {
		err := prepare(n.task("", config))
		contains(t, fmt.Sprint(err), reason)
		drivertest.Equal(t, "final", isFinal(err), true)
	}

	task := n.task("true", block{"image": name, "force_pull": true, "volumes": []string{"local/later.conf:/app.conf"}})
	must(t, prepare(task))
	contains(t, strings.Join(events, "\n"), "Downloading image "+name)
	drivertest.Equal(t, "containers", len(n.containers()), 0)

	registry.Stop()
	drivertest.Equal(t, "pulls at the start", n.pulls(task), 0)
	err := prepare(n.task("", block{"image": name}))
	drivertest.Equal(t, "a registry that is down may come back", err != nil && !isFinal(err), true)
	n.fails(n.task("", block{"image": name, "force_pull": true}), "refused", true)

	task.Spec.Run++
	for _, spec := range []drivers.TaskSpec{task.Spec, n.task("true", block{"image": name}).Spec} {
		events = nil
		_, err = n.driver.Start(drivertest.Context(t), spec, note)
		must(t, err)
		contains(t, strings.Join(events, "\n"), "may be out of date")
		must(t, n.driver.Destroy(t.Context(), spec.ID))
	}
}

func TestTheExactKeyOfALoginComesFirst(t *testing.T) {
	entries := map[string]string{
		hubServer + "access-token": "token", hubServer + "refresh-token": "token", hubServer: "hub",
		"https://registry.test/v2/token": "token", "https://registry.test/v2/": "url", "https://other.test": "url", "other.test": "exact",
	}
	for range 20 { // maps are read in random order
		for domain, want := range map[string]string{hubDomain: "hub", "registry.test": "url", "other.test": "exact", "third.test": ""} {
			drivertest.Equal(t, domain, entryFor(entries, domain), want)
		}
	}
}

func TestLoad(t *testing.T) {
	n := newNode(t, NodeConfig{})
	n.engine.ImportBusybox(t, "saved:1")
	saved, err := n.engine.Client.ImageSave(t.Context(), []string{"saved:1"})
	must(t, err)
	defer saved.Close()
	archive, err := io.ReadAll(saved)
	must(t, err)
	_, err = n.engine.Client.ImageRemove(t.Context(), "saved:1", image.RemoveOptions{})
	must(t, err)

	task := n.task("echo loaded", block{"image": "saved:1", "load": "image.tar"})
	n.fails(task, "image.tar", false)
	must(t, os.WriteFile(filepath.Join(task.Spec.AllocDir, "main/local/image.tar"), archive, 0o600))
	drivertest.Equal(t, "output", printed(t, task), "loaded\n")
}

func TestOnlyOwnStraysAreCollected(t *testing.T) {
	n, neighbour := newNode(t, NodeConfig{}), newNode(t, NodeConfig{})
	lost := n.task(drivertest.Idle, nil)
	for _, task := range []*drivertest.Task{lost, n.task("true", nil), neighbour.task("true", nil)} {
		task.Start()
	}
	must(t, os.WriteFile(filepath.Join(n.driver.taskDir(lost.Spec.ID), recordFile), []byte("{torn"), 0o600))
	n.Restart()

	garbage := n.garbage()
	drivertest.Equal(t, "garbage", len(garbage), 1)
	contains(t, garbage[0].Description, containerName(lost.Spec.ID))
	must(t, n.driver.Collect(t.Context(), garbage[0].ID))
	must(t, n.driver.Collect(t.Context(), strayPrefix+neighbour.containers()[0].ID))
	drivertest.Equal(t, "own containers", len(n.containers()), 1)
	drivertest.Equal(t, "the neighbour's", len(neighbour.containers()), 1)
}

func TestPullProgress(t *testing.T) {
	layers := pullProgress{}
	err := readMessages(strings.NewReader(`{"status": "Pulling from app", "id": "1"}
		{"status": "Already exists", "id": "a"}
		{"status": "Downloading", "id": "b", "progressDetail": {"current": 1024, "total": 4096}}
		{"error": "unexpected EOF"}`), layers.note)
	contains(t, fmt.Sprint(err), "unexpected EOF")
	drivertest.Equal(t, "progress", layers.String(), "Downloading image: 1 of 2 layers done, 1KiB of 4KiB so far")
}
