package workloads_test

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/creack/pty"
	"github.com/docker/docker/api/types/container"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/google/go-cmp/cmp"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func TestLookingInsideAContainer(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 2, "").start()
	id := s.launch(job{
		name:  "app",
		group: pinnedTo("n2"),
		tasks: []task{{
			image: busybox, script: "echo out; echo err >&2; " + idle,
			more: block(`action "who"`, `command = "sh"`, `args = ["-c", "echo $NOMAD_TASK_NAME in $NOMAD_TASK_DIR"]`),
		}},
	}, "running")

	s.awaitLog(id, "main", "out\n")
	s.awaitSaying([]string{"alloc", "logs", "-stderr", id}, "err\n")
	s.must(harness.Equal(s.Run("job", "action", "-job", "app", "who"), "main in /local\n"))

	cmd := s.Command("alloc", "exec", id, "sh", "-c", "tr a-z A-Z; echo aside >&2; exit 7")
	cmd.Stdin = strings.NewReader("piped\n")
	result := s.Exec(cmd)
	s.must(harness.Equal(fmt.Sprint(result.Stdout, result.Stderr, result.Code), "PIPED\naside\n7"))

	cmd = s.Command("alloc", "exec", id, "sh", "-c", `until [ "$(stty size)" = "30 100" ]; do usleep 10000; done; read word; echo "$word on $(tty)"`)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	s.must(err)
	defer terminal.Close()
	_, err = terminal.WriteString("typed\n")
	s.must(err)
	screen, _ := io.ReadAll(terminal) // a terminal ends with an error
	s.must(cmd.Wait())
	s.must(harness.Contains(string(screen), "typed on /dev/pts/"))

	usage, err := s.API().Allocations().Stats(&nomad.Allocation{ID: id}, nil)
	s.must(err)
	if memory := usage.Tasks["main"].ResourceUsage.MemoryStats; memory.Usage == 0 || memory.Usage > 32<<20 {
		t.Errorf("the container's memory is %+v", memory)
	}
}

func TestContainerFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	registry := s.engine.StartRegistry(t, "deploy", "sesame")
	private := registry.PushBusybox(t, "private:1")
	for name, c := range map[string]struct {
		task task
		want string
	}{
		"hungry":     {task{image: busybox, script: "exec tail /dev/zero"}, "out of memory"},
		"exit":       {task{image: busybox, script: "exit 3"}, "Exit Code: 3"},
		"absent":     {task{image: registry.Host + "/absent:1", config: login("sesame")}, "not found"},
		"password":   {task{image: private, config: login("hunter2")}, "nauthorized"},
		"privileged": {task{image: busybox, config: "privileged = true"}, "allow_privileged"},
	} {
		status := s.Run("alloc", "status", s.launch(job{name: name, batch: true, tasks: []task{c.task}}, "failed"))
		s.must(harness.Contains(status, c.want))
		if shown := status + s.Log(); strings.Contains(shown, "sesame") || strings.Contains(shown, "hunter2") {
			t.Errorf("a password shows in:\n%s", shown)
		}
	}
	s.awaitContainers(0)
}

func login(password string) string {
	return block("auth", `username = "deploy"`, fmt.Sprintf("password = %q", password))
}

func (s *site) hasImage(name string) bool {
	_, err := s.engine.Client.ImageInspect(s.tb.Context(), name)
	return !cerrdefs.IsNotFound(err)
}

func TestPulledImagesAreCollected(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, `gc { image_delay = "1s" }`)
	s.Client = `gc_interval = "1s"`
	s.start()
	registry := s.engine.StartRegistry(t, "deploy", "sesame")
	for name, meanwhile := range map[string]func(){
		"plain":     func() {},
		"restarted": func() { s.Stop(); s.KillPlugins(); s.Start() },
	} {
		image := registry.PushBusybox(t, name+":1")
		id := s.launch(job{name: name, tasks: []task{{image: image, script: idle, config: login("sesame")}}}, "running")
		s.must(harness.Contains(s.Run("alloc", "status", id), "Downloading"))
		meanwhile()
		s.Run("gc")
		s.must(harness.Equal(s.hasImage(image), true))
		s.Run("job", "stop", name)
		s.until(image+" to go", func() error { return harness.Equal(s.hasImage(image), false) })
	}
	s.must(harness.Equal(s.hasImage(busybox), true))
}

func TestARevertNeedsNoRegistry(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	registry := s.engine.StartRegistry(t, "", "")
	deploy := func(tag, healthyAfter string, flags ...string) string {
		image := registry.PushBusybox(t, "app:"+tag)
		s.RunJob(job{
			name: "app",
			group: block("meta", fmt.Sprintf("tag = %q", tag)) +
				block("update", fmt.Sprintf("min_healthy_time = %q", healthyAfter), `healthy_deadline = "2h"`, `progress_deadline = "3h"`),
			tasks: []task{{image: registry.Host + "/app:${NOMAD_META_tag}", script: "echo " + tag + "; " + idle}},
		}.String(), flags...)
		return image
	}
	old, stable := deploy("old", "1ms"), deploy("stable", "1ms")
	unproven := deploy("unproven", "1h", "-detach")
	s.until("only the newest version to have a container", func() error {
		all, err := s.engine.Client.ContainerList(t.Context(), container.ListOptions{All: true})
		return errors.Join(err, harness.Equal(len(all) == 1 && all[0].Image == unproven, true))
	})
	s.Run("gc")
	s.must(harness.Equal([...]bool{s.hasImage(old), s.hasImage(stable)}, [...]bool{false, true}))

	registry.Stop()
	s.Run("job", "revert", "app", "1")
	s.awaitLog(s.AwaitAllocs("app", "running", 1)[0].ID, "main", "stable")
}

func TestContainerIsAdoptedWithEveryLine(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "")
	s.engine.Stop(t)
	s.engine.LiveRestore = true
	s.engine.Start(t)
	id := s.start().launch(job{name: "count", batch: true, tasks: []task{{
		image:  busybox,
		script: `trap 'stop=1' HUP; until [ "$stop" ]; do echo $((i+1)) && i=$((i+1)); usleep 2000; done; echo $i > /alloc/last`,
	}}}, "running")
	lines := func() []string { return strings.Fields(s.Try("alloc", "logs", id).Stdout) }
	after := func(disturb func()) {
		disturb()
		had := len(lines())
		s.until("more output", func() error { return harness.Equal(len(lines()) > had+100, true) })
	}

	after(func() { s.Stop(); s.Start() })
	after(s.KillPlugins)
	after(func() { s.Kill(); s.KillPlugins(); s.Start() })
	for i, line := range lines() {
		s.must(harness.Equal(line, strconv.Itoa(i+1)))
	}
	// An engine that stops may itself drop a line that it has just read. So from here on its own log is the measure.
	after(func() { s.engine.Stop(t); s.awaitDocker(false); s.engine.Start(t) })
	want := strings.Fields(s.output(s.engine.Command("sh", "-c", `docker -H "$0" logs $(docker -H "$0" ps -q)`, s.engine.Endpoint)))
	s.Run("alloc", "signal", "-s", "SIGHUP", id)
	s.must(harness.Equal(s.AwaitAllocs("count", "complete", 1)[0].TaskStates["main"].Restarts, 0))
	kept, err := strconv.Atoi(want[len(want)-1])
	s.must(err)
	last, err := strconv.Atoi(strings.TrimSpace(s.Run("alloc", "fs", id, "alloc/last")))
	s.must(err)
	for i := kept + 1; i <= last; i++ {
		want = append(want, strconv.Itoa(i))
	}
	s.must(harness.Equal(cmp.Diff(want, lines()), ""))
}

func TestEngineComesAndGoes(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "")
	s.engine.Stop(t)
	s.cluster.Start()
	s.RunJob(job{name: "early", group: block("network", `mode = "bridge"`, `port "http" { to = 80 }`) + service("early"), tasks: []task{{
		image: busybox, script: "cp /etc/resolv.conf /tmp/page; httpd -p 80 -h /tmp; " + idle,
	}}}.String(), "-detach")
	s.awaitSaying([]string{"job", "why", "early"}, "docker")

	// The first container, and the one that replaces it, are started the moment that the engine answers.
	resolver := "nameserver " + rig.DockerGateway
	s.engine.Start(t)
	s.awaitPage(s.address("early")+"/page", resolver)

	s.engine.Stop(t)
	s.awaitDocker(false)
	s.must(harness.Contains(s.Run("node", "status", "-verbose", s.Name), "Docker does not answer"))
	s.launch(job{name: "native", batch: true, tasks: []task{{script: "true"}}}, "complete")

	s.engine.Start(t)
	s.AwaitAllocs("early", "lost", 1)
	s.awaitPage(s.address("early")+"/page", resolver)

	// As after a boot, the agent is up before the engine has made its bridge.
	s.Stop()
	s.KillPlugins()
	s.engine.Stop(t)
	s.output(s.engine.Command("busybox", "ip", "link", "delete", "docker0"))
	s.Start()
	s.engine.Start(t)
	s.AwaitAllocs("early", "lost", 2)
	s.awaitPage(s.address("early")+"/page", resolver)
	id := s.AwaitAllocs("early", "running", 1)[0].ID
	s.awaitSaying([]string{"alloc", "exec", id, "nslookup", "-type=a", "early.service.consul."}, "Address: "+s.Addr.String())
	s.awaitContainers(2)
}
