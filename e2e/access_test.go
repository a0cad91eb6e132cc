package e2e_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

func createToken(t *testing.T, n *harness.Node, args ...string) wire.NewToken {
	t.Helper()
	token, err := harness.JSON[wire.NewToken](n, append([]string{"token", "create"}, args...)...)
	harness.Must(t, err)
	return token
}

func TestALaptopConnectsWithWhatTokenCreatePrints(t *testing.T) {
	t.Parallel()
	c := harness.Hosts(t, 2)
	for _, n := range c.Nodes {
		n.HTTP = "0.0.0.0"
	}
	c.Start()
	n, other, laptop := c.Nodes[0], c.Nodes[1], c.Add()
	// fromLaptop runs a command in a shell that has first run a script.
	fromLaptop := func(script string, args ...string) harness.Result {
		agent := c.Command(args...)
		shell := exec.Command("sh", append([]string{"-ec", script + "\nexec \"$@\"", "sh"}, agent.Args...)...)
		shell.Dir, shell.Env = agent.Dir, agent.Env
		return laptop.Exec(shell)
	}
	viewer := n.Run("token", "create", "viewer")
	deployer := n.Run("token", "create", "-role", "deploy", "deployer")
	trusted := n.Run("token", "create", "-role", "deploy", "-raw-exec", "trusted")
	expectText(t, viewer, "NOMAD_ADDR=https://"+n.Addr.String())
	file := c.Write("web.nomad.hcl", harness.Job{ID: "web", On: other, Script: "echo hello; " + harness.Idle}.String()+
		`variable "out" { default = "" }`)

	expectText(t, fromLaptop(viewer, "job", "run", file).Stderr, "role")
	expectText(t, fromLaptop(deployer, "job", "run", file).Stderr, "raw_exec")
	expectText(t, fromLaptop(trusted+"unset NOMAD_TOKEN", "job", "run", file).Stderr, "token")
	expectText(t, fromLaptop(trusted+"unset NOMAD_CACERT", "job", "run", file).Stderr, "certificate")
	plain := fmt.Sprintf("http://%s:%d", n.Addr, harness.HTTPPort)
	expect(t, "the exit code without TLS", fromLaptop(trusted, "job", "run", "-address", plain, file).Code, 1)
	expect(t, "jobs after the refusals", strings.Contains(n.Run("job", "status"), "web"), false)

	harness.Must(t, fromLaptop(trusted, "job", "run", file).Err())
	awaitOutput(t, other, "alloc logs -job web", "hello")
	expect(t, "the other node's logs", fromLaptop(viewer, "alloc", "logs", "-job", "web").Stdout, "hello\n")
	expect(t, "an exec there", fromLaptop(trusted, "alloc", "exec", "-job", "web", "printenv", "NODE").Stdout, other.Name+"\n")
	expectText(t, fromLaptop(viewer, "alloc", "exec", "-job", "web", "true").Stderr, "role")

	// The token and the authority are the cluster's, not one node's.
	harness.Must(t, fromLaptop(viewer, "status", "-address", fmt.Sprintf("https://%s:%d", other.Addr, harness.HTTPPort)).Err())
	other.Run("token", "revoke", "viewer")
	expectText(t, fromLaptop(viewer, "status").Stderr, "revoked")
}

func TestTheClusterKeyRotatesWithoutDowntime(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3)
	oldKey, newKey := c.Keygen(), c.Keygen()
	for _, n := range c.Nodes {
		n.KeyFile = c.Write(n.Name+".key", oldKey)
	}
	c.Start()
	first := c.Nodes[0]
	first.Run("var", "put", "app", "password=swordfish")
	first.RunJob(harness.Job{ID: "web", Count: 3}.String())
	tasks, token := awaitIdle(t, c, "web", 3), createToken(t, first, "viewer")

	for round, keys := range []string{oldKey + newKey, newKey + oldKey, newKey} {
		for i, n := range c.Nodes {
			c.Write(n.Name+".key", keys)
			n.Reload()
			harness.Until(t, n.Name+" to reload", func() error { return harness.Equal(strings.Count(n.Log(), "reloaded"), round+1) })
			n.Run("var", "put", fmt.Sprintf("written/%d/%d", round, i), "by="+n.Name)
			if keys == newKey {
				c.AwaitWhole() // the links that the old key opened are made anew
			}
			for _, each := range c.Nodes {
				harness.Must(t, each.Sees(3))
			}
			if i == 1 {
				// New connections work between nodes that are a step apart.
				n.Stop()
				n.Start()
				c.AwaitWhole()
			}
		}
	}

	// What is on disk needs only the new key, and the old one admits nobody.
	for _, n := range c.Nodes {
		n.Stop()
	}
	c.Start()
	for _, n := range c.Nodes {
		expectText(t, n.Run("var", "get", "-item", "password", "app"), "swordfish")
		expectText(t, n.Run("job", "status", "-address", n.URL(), "-token", token.Secret), "web")
	}
	expectSameTasks(t, c, "web", tasks)
	late := c.Add()
	late.KeyFile = c.Write("old.key", oldKey)
	late.Start()
	awaitOutput(t, late, "status", "cluster key")
	harness.Must(t, first.Sees(3))
}
