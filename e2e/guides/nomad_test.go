package guides_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

// fillNomad makes what has to be carried over: two jobs and two variables in each of two namespaces, and none in a third.
const fillNomad = `
nomad namespace apply staging
nomad namespace apply empty
for space in default staging; do
	for name in web web-2; do
		nomad var put -namespace $space nomad/jobs/$name 'db.password=pä$$ "word"
'$name
		sed "s/NAME/$name/" <<'END' > $name.nomad.hcl
job "NAME" {
  type = "batch"
  parameterized {}
  task "t" {
    driver = "raw_exec"
    config { command = "/bin/true" }
  }
}
END
		nomad job run -detach -namespace $space $name.nomad.hcl
	done
done`

const fillConsul = `
consul kv put shop/db/host pg1
consul kv put shop/db/pool.size 20
consul kv put shop/motd 'pä$$ "word"'
consul kv put shop/blank
consul kv put shop/folder/
consul kv put top level`

// inventory prints the jobs and the variables that $cli knows, apart from Consul's keys.
const inventory = `
for space in default staging empty; do
	$cli namespace list -json | jq -r --arg space $space '.[].Name | select(. == $space)'
	for name in $($cli var list -namespace $space -out json nomad/ | jq -r '.[]?.Path'); do
		$cli var get -namespace $space -out json $name | jq -c '{Namespace, Path, Items}'
	done
done
for space in default staging; do
	for name in web web-2; do $cli job inspect -namespace $space $name | jq -c '.Job | {Namespace, ID, Type, Stop}'; done
done`

func fromNomad(t *testing.T, p *page) {
	rig.Slow(t)
	for _, program := range []string{"nomad", "consul", "jq"} {
		rig.NeedProgram(t, program)
	}
	c := harness.Hosts(t, 2)
	c.Nodes[0].Start()
	caravan, old := terminalOn(t, c.Nodes[0]), terminalOn(t, c.Nodes[1])

	harness.Must(t, c.Nodes[1].Host.Shell(rig.HideCgroups))
	config := c.Write("nomad.hcl", rig.NomadConfig("\nnetwork_interface = \"eth0\"\ncpu_total_compute = 1000\n"))
	old.run("export NOMAD_ADDR=http://%s:4646 NOMAD_CLI_SHOW_HINTS=false", c.Nodes[1].Addr)
	serve(t, c.Nodes[1], "nomad", "agent", "-config", config, "-data-dir", c.Dir+"/nomad", "-bind", c.Nodes[1].Addr.String())
	serve(t, c.Nodes[1], "consul", "agent", "-dev", "-hcl", "disable_update_check = true")
	old.await("nomad node status", "... ready")
	old.await("consul kv get -recurse", "")
	old.run("%s\n%s", fillNomad, fillConsul)

	old.copyTo(caravan, "web.nomad.hcl")
	p.follow(on(caravan), "1. Check your job files")

	// The loops must work in a plain sh too.
	plain := terminalOn(t, c.Nodes[1])
	plain.shell = "sh"
	plain.run("export NOMAD_ADDR=http://%s:4646", c.Nodes[1].Addr)
	p.follow(on(old, plain), "2. Export from Nomad and Consul")
	plain.run("diff -r export %[1]s/export; diff consul.json %[1]s/consul.json", old.home)
	old.copyTo(caravan, "export consul.json")
	p.follow(on(caravan), "3. Bring in the variables and keys", "4. Start the jobs")

	want := old.run("cli=nomad\n%s", inventory)
	harness.Must(t, harness.Equal(strings.Count(want, "db.password"), 4))
	if diff := cmp.Diff(want, caravan.run("cli=agent\n%s", inventory)); diff != "" {
		t.Errorf("(-Nomad +Caravan)\n%s", diff)
	}
	harness.Must(t, caravan.expect(`for path in consul consul/shop consul/shop/db; do agent var get $path | jq -cS .Items; done`,
		`{"top":"level"}
		{"blank":"","motd":"pä$$ \"word\""}
		{"host":"pg1","pool.size":"20"}`))

	old.run("nomad config validate %s %s %s", config, c.Write("data.hcl", `data_dir = "/unused"`), c.Write("docker.hcl", p.shown("hcl")))
}

// serve runs a server on a node's host, for as long as that is on.
func serve(t *testing.T, n *harness.Node, program string, args ...string) {
	t.Helper()
	server := exec.Command(program, args...)
	server.Env = []string{"PATH=/usr/sbin:/usr/bin", "HOME=" + t.TempDir()}
	harness.Must(t, n.Host.Start(server))
	go func() { _ = server.Wait() }()
}
