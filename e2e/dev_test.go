package e2e_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"caravan/e2e/harness"
)

func TestTheReadmesFirstCommand(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 0)
	temp := filepath.Join(c.Dir, "tmp")
	harness.Must(t, os.Mkdir(temp, 0o755))
	screen, err := os.Create(filepath.Join(c.Out, "screen"))
	harness.Must(t, err)
	defer screen.Close()

	dev := c.Command("dev", "-nodes", "3", "examples/web.nomad.hcl")
	dev.Dir, dev.Env, dev.Stdout, dev.Stderr = harness.Root(t), append(dev.Env, "TMPDIR="+temp), screen, screen
	dev.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // as a shell runs it
	harness.Must(t, dev.Start())
	printed := func() string {
		text, _ := os.ReadFile(screen.Name())
		return string(text)
	}
	harness.Until(t, "the cluster", func() error { return harness.Contains(printed(), "Ctrl-C") })

	answers := map[string]bool{}
	for _, url := range regexp.MustCompile(`(?m)web\[\d\].* (http://127\S+)$`).FindAllStringSubmatch(printed(), -1) {
		answers[get(t, url[1])] = true
	}
	if len(answers) != 3 {
		t.Fatalf("want answers from three replicas, got %v from:\n%s", answers, printed())
	}
	address := regexp.MustCompile(`export NOMAD_ADDR=(\S+)`).FindStringSubmatch(printed())[1]
	status, err := c.Command("status", "-address", address).CombinedOutput()
	expectText(t, string(status), "3 of 3 nodes reachable", "n1", "n2", "n3", "web  service  running  3 of 3")
	harness.Must(t, err)

	harness.Must(t, syscall.Kill(-dev.Process.Pid, syscall.SIGINT))
	if err := dev.Wait(); err != nil || regexp.MustCompile(`(?i)\berr`).MatchString(printed()) {
		t.Fatalf("it ended with %v:\n%s", err, printed())
	}
	expect(t, "processes left", len(c.Processes()), 0)
	files, err := os.ReadDir(temp)
	harness.Must(t, err)
	expect(t, "files left", len(files), 0)
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	harness.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	expect(t, "the status of "+url, response.StatusCode, http.StatusOK)
	return string(body)
}
