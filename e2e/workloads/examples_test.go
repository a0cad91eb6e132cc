package workloads_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

// example returns the path of an example, which tests run unchanged.
func example(tb testing.TB, name string) string {
	return filepath.Join(harness.Root(tb), "examples", name+".nomad.hcl")
}

// importNginx gives the engine a stand-in that serves the same folder on the same port.
func (s *site) importNginx() {
	s.engine.ImportBusybox(s.tb, "nginx:1.27-alpine", fmt.Sprintf(`CMD ["sh", "-c", %q]`, "httpd -p 80 -h /usr/share/nginx/html; "+idle))
}

func TestContainerExample(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "").start()
	s.importNginx()
	s.Run("job", "run", example(t, "container"))
	s.awaitPage(s.address("site"), "Hello from a container on n1")
	s.Run("job", "stop", "-no-shutdown-delay", "site")
	s.awaitContainers(0)
}

func TestCronExample(t *testing.T) {
	t.Parallel()
	s := plainSite(t, 1).start()
	s.must(harness.Contains(s.Run("job", "run", example(t, "cron")), "launch"))
	s.Run("job", "periodic", "force", "report")
	var done harness.Allocs
	s.until("a launch to finish", func() (err error) {
		done, _, err = s.API().Allocations().List(nil)
		done = done.With("complete")
		if len(done) == 0 {
			return fmt.Errorf("none has (%w)", err)
		}
		return nil
	})
	s.awaitLog(done[0].ID, "disk", "Disk space on n1 at ", "Filesystem")
}

func TestTwoTierExample(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 2, "").start()
	s.Run("job", "run", example(t, "two-tier"))
	front := s.address("shop-front")
	s.awaitPage(front, "Hello from the back, on n")
	s.Run("var", "put", "-force", "consul/shop", "greeting=Good morning")
	s.awaitPage(front, "Good morning from the back")

	back, _, err := s.API().Services().Get("shop-back", nil)
	s.must(err)
	s.Run("alloc", "stop", back[0].AllocID)
	s.AwaitAllocs("shop", "complete", 1)
	s.awaitPage(front, "Good morning from the back")
	s.must(harness.Equal(s.address("shop-front"), front))
}

func TestDevRunsContainersAndLeavesNone(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "")
	s.importNginx()
	s.output(s.engine.Command("ln", "-s", strings.TrimPrefix(s.engine.Endpoint, "unix://"), "/run/docker.sock"))
	dev := s.engine.Command(harness.Binary(t), "dev", example(t, "container"), example(t, "two-tier"))
	dev.Env = slices.Concat(s.Command().Env, []string{"TMPDIR=" + s.cluster.Dir})
	said, err := os.Create(filepath.Join(s.cluster.Out, "said"))
	s.must(err)
	defer said.Close()
	dev.Stdout, dev.Stderr = said, said
	s.must(dev.Start())

	var text string
	s.until("the cluster", func() error {
		text = strings.Join(s.cluster.Lines("said"), "\n")
		return harness.Contains(text, "Ctrl-C")
	})
	s.must(harness.Contains(text, "site.site[0] is running on n1  http://127.0.0.1:"))
	s.DataDir = regexp.MustCompile(`NOMAD_ADDR=unix://(\S+)/agent.sock`).FindStringSubmatch(text)[1]
	s.awaitPage(s.address("site"), "Hello from a container")
	s.awaitPage(s.address("shop-front"), "Hello from the back")
	s.must(dev.Process.Signal(os.Interrupt))
	s.must(dev.Wait())
	s.awaitContainers(0)
}
