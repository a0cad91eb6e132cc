package workloads_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

func TestAnExecTaskHasAllThatAJobAsksFor(t *testing.T) {
	t.Parallel()
	s := dockerSite(t, 1, "")
	// The whole of the node's files are in a folder that tasks are shown.
	s.Client = block("chroot_env", `"/usr" = "/usr"`, `"/bin" = "/bin"`, `"/lib" = "/lib"`, `"/lib64" = "/lib64"`, `"/etc" = "/etc"`,
		fmt.Sprintf(`%q = "/node"`, s.cluster.Dir))
	s.start()
	files := s.engine.Listen(t)
	go http.Serve(files, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "fetched") })) //nolint:errcheck // It ends with the test.

	// The group's network is Docker's if it has a container, and otherwise the agent's.
	for name, others := range map[string][]task{"alone": nil, "mixed": {{name: "container", image: busybox, script: idle}}} {
		web := job{
			name: name, disk: "sticky = true",
			group: block("network", `mode = "bridge"`, `port "http" { to = 80 }`) +
				service(name, check("script", `task = "main"`, `command = "test"`, `args = ["-s", "/local/index.html"]`)),
			tasks: append(others, task{
				driver: "exec",
				script: `id -un >> /alloc/data/runs; cat /local/file /secrets/word /etc/app.conf /alloc/data/runs > /local/index.html
					exec busybox httpd -f -p 80 -h /local`,
				more: block("artifact", fmt.Sprintf(`source = "http://%s/file"`, files.Addr())) +
					template("secrets/word", "rendered\n", `perms = "600"`) + template("etc/app.conf", "configured\n") +
					block(`action "who"`, `command = "id"`, `args = ["-un"]`) + `kill_timeout = "10m"`,
			}),
		}
		deployer, err := harness.JSON[wire.NewToken](s.Node, "token", "create", "-role", "deploy", name)
		s.must(err)
		s.RunJob(web.String(), "-detach", "-token", deployer.Secret)
		t.Cleanup(func() { s.Run("job", "stop", name) }) // the harness finds processes by a variable that exec tasks do not inherit
		id := s.AwaitAllocs(name, "running", 1)[0].ID
		s.awaitPage(s.address(name), "fetched\nrendered\nconfigured\nnobody\n")
		s.awaitSaying([]string{"alloc", "checks", id}, "success")
		s.awaitSaying([]string{"job", "action", "-job", name, "-group", "g", "-task", "main", "who"}, "nobody")
		inside := func(script string) []string {
			return []string{"alloc", "exec", "-task", "main", id, "sh", "-c", script}
		}
		s.awaitSaying(inside("getent hosts "+name+".service.consul"), s.Addr.String())

		hidden := strings.ReplaceAll(s.KeyFile+" "+s.DataDir, s.cluster.Dir, "/node")
		s.must(harness.Equal(s.Run(inside("ls -d /node/"+s.Name+".hcl "+hidden+" 2>/dev/null; true")...), "/node/"+s.Name+".hcl\n"))

		// httpd has no handler for its kill signal, and must not sit out its timeout. Its successor has its disk.
		s.Run("alloc", "stop", id)
		s.until("the successor", func() error {
			page, err := s.fetch(s.address(name))
			return errors.Join(err, harness.Contains(page, "nobody\nnobody\n"))
		})
	}
}
