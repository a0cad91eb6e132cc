package systemd

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"caravan/api/wire"
	"caravan/internal/rig"
)

// node is a machine, with the questions that the tests ask of it.
type node struct {
	*rig.Machine

	t *testing.T
}

// says runs a script that must succeed, and print each of some texts.
func (n node) says(script string, texts ...string) {
	n.t.Helper()
	n.contains(script, n.Run(script), texts)
}

// refuses runs a script that must fail, and print each of some texts.
func (n node) refuses(script string, texts ...string) {
	n.t.Helper()
	output, err := n.Try(script)
	if err == nil {
		n.t.Fatalf("%s: %s succeeded:\n%s", n.Name, script, output)
	}
	n.contains(script, output, texts)
}

func (n node) contains(script, output string, texts []string) {
	n.t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			n.t.Fatalf("%s: %s does not say %q:\n%s", n.Name, script, text, output)
		}
	}
}

// prints runs a script that must succeed, and print exactly a text.
func (n node) prints(script, want string) {
	n.t.Helper()
	if got := n.Run(script); got != want {
		n.t.Fatalf("%s: %s printed\n%s\nand not\n%s", n.Name, script, got, want)
	}
}

// awaitText waits until a script prints exactly a text.
func (n node) awaitText(script, want string) {
	n.t.Helper()
	n.Await(fmt.Sprintf(`got=$(%s); echo "$got"; [ "$got" = '%s' ]`, script, want))
}

// decode runs a script that prints JSON.
func (n node) decode(script string, into any) {
	n.t.Helper()
	output := n.Run(script)
	if err := json.Unmarshal([]byte(output), into); err != nil {
		n.t.Fatalf("%s: %s: %v\n%s", n.Name, script, err, output)
	}
}

func (n node) status() (status wire.Status) {
	n.t.Helper()
	n.decode("agent status -json", &status)
	return status
}

// property is the script that prints a property of the unit.
func property(name string) string { return "systemctl show --value -p " + name + " caravan" }

// allocs is the script that prints a Go template for each alloc of a job, in sorted lines.
func allocs(job, template string) string {
	return fmt.Sprintf(`agent job allocs -t '{{range .}}%s{{"\n"}}{{end}}' %s | grep . | sort`, template, job)
}

// running is the script that prints the node of each running alloc of a job, on one line.
func running(job string) string {
	return allocs(job, `{{if eq .ClientStatus "running"}}{{.NodeName}}{{end}}`) + " | xargs"
}

// processes is the script that prints the ID of each process whose command line matches a pattern.
func processes(pattern string) string {
	return fmt.Sprintf(`busybox ps -o pid,args | busybox awk '/%s/ && !/awk/ { print $1 }'`, pattern)
}

var (
	plugins = processes("plugin raw_exec")
	counter = processes(`-c n=0`)
)

// hasOnly checks which traces of Caravan the machine has, of all that an install can leave. The cgroups that a
// container cannot write to are its host's.
func (n node) hasOnly(want ...string) {
	n.t.Helper()
	slices.Sort(want)
	n.awaitText(`{
		ls -d /usr/local/bin/agent /usr/local/bin/.agent* /etc/caravan /var/lib/caravan 2> /dev/null || true
		find /etc/systemd/system $(findmnt -ln -t cgroup,cgroup2 -O rw -o TARGET) -name '*caravan*'
		getent group caravan | cut -d: -f1
		grep caravan /proc/mounts || true
		systemctl list-units --plain --no-legend 'caravan*'
		busybox ps -o args | grep -e '[a]gent [sph]' -e '[s]leep 86400' || true
	} | sort`, strings.Join(want, "\n"))
}

// kept is what an uninstall leaves of an install from the package.
func kept() []string { return []string{"/etc/caravan", "/var/lib/caravan", "caravan"} }
