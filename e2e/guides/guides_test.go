package guides_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"caravan/e2e/database"
	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func firstJob(t *testing.T, p *page) {
	_, node := newSite(t, "curl").boot()
	p.follow(on(node), "1. Start a node", "2. Run a job", "3. Look at it", "4. Update it", "5. Deploy a mistake", "6. Roll back", "7. Stop it")
}

func runningADatabase(t *testing.T, p *page) {
	rig.Slow(t)
	c := harness.Hosts(t, 2)
	machines := database.Start(t, c, "")
	home := func() int {
		return slices.IndexFunc(machines, func(m *database.Machine) bool { return m.Databases() > 0 })
	}
	node := terminalOn(t, c.Nodes[0])
	node.run(`cp %s/postgres.*.hcl .; PASSWORD='a "pass" word'`, examples(t))

	p.follow(on(node), "1. Start it")
	job, err := os.ReadFile(examples(t) + "/postgres.nomad.hcl")
	harness.Must(t, err)
	harness.Must(t, matches(string(job), p.shown("hcl")))
	p.follow(on(node), "2. Put something in it")
	before := home()
	p.follow(on(node), "3. Move it")
	harness.Must(t, harness.Equal(home(), 1-before))
	p.follow(on(node), "4. Back it up", "5. Put a backup back")
	node.run("grep -q 'first order' postgres.sql")
}

func secrets(t *testing.T, p *page) {
	_, node := newSite(t, "vault", "jq").boot()
	node.run("./agent install")
	p.follow(on(node), "1. Give a job a secret", "2. Change it", "3. Share one between jobs", "4. Run a job that was written for Vault")

	node.run(`systemd-run --unit vault vault server -dev -dev-root-token-id root -dev-no-store-token
		export VAULT_ADDR=http://127.0.0.1:8200 VAULT_TOKEN=root`)
	node.await("vault secrets list", "secret/ kv ...")
	p.follow(on(node), "5. Connect a Vault", "6. Copy Vault's secrets, and switch it off")
	node.run("systemctl stop vault; agent job restart -yes api")
	node.await("agent job logs api", strings.Repeat("... password=from-vault\n", 2))
}

func ci(t *testing.T, p *page) {
	s := newSite(t)
	_, node := s.boot()
	_, runner := s.boot()
	node.run("./agent install")
	runner.run("mv agent /usr/local/bin")

	p.follow(on(node), "1. Open the API", "2. Make a token")
	node.copyTo(runner, "ci.env")
	p.follow(on(runner), "3. Connect", "4. Write the jobs", "5. Check a change", "6. Deploy", "7. See a failure stop the pipeline")
	p.follow(on(node), "8. Take the token back")
	if output, err := runner.enter("agent job status"); err == nil || !strings.Contains(output, "token") {
		t.Errorf("with a revoked token: %s", output)
	}
}

func disaster(t *testing.T, p *page) {
	s := newSite(t)
	machines, nodes := map[string]*rig.Machine{}, map[string]*terminal{}
	for range 3 {
		m, node := s.boot()
		machines[m.Name], nodes[m.Name] = m, node
	}
	first := nodes["m1"]
	first.run("./agent install")
	for _, name := range []string{"m2", "m3"} {
		nodes[name].run("echo '%s' | ./agent install -join 192.0.2.1 -key-file -", first.run("cat /etc/caravan/cluster.key"))
	}
	p.follow(on(first), "1. Have something to lose", "2. Back up", "3. Undo a mistake")

	lost := first.run(`agent job allocs -t '{{range .}}{{if eq .ClientStatus "running"}}{{.NodeName}}{{end}}{{end}}' notes`)
	survivor := nodes["m2"]
	if lost == survivor.name {
		survivor = nodes["m3"]
	}
	first.copyTo(survivor, "backup")
	machines[lost].Run("busybox ip link set eth0 down")
	machines[lost].Unplug()
	survivor.run("LOST=%s", lost)
	p.follow(on(survivor), "4. One node is lost")

	_, fresh := s.boot()
	survivor.copyTo(fresh, "backup")
	for _, m := range machines {
		m.Unplug()
	}
	p.follow(on(fresh), "5. All nodes are lost")
}
