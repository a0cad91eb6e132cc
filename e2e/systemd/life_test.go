package systemd

import (
	"flag"
	"strconv"
	"strings"
	"testing"

	"caravan/internal/rig"
)

var useVM = flag.Bool("vm", false, "run the tests that need QEMU")

func TestLifeOfANode(t *testing.T) {
	t.Parallel()
	n := node{rig.NewLAN(t).Boot(needMedia(t)), t}
	n.says("/media/old/agent install", "at 192.0.2.1 (eth0)", "sudo agent install -join 192.0.2.1\n")
	n.lives("/media/new/agent install", func() {})
	n.says("agent job stop -purge -detach stay; agent uninstall -purge -yes", "no other node can take") // while it still stops
	n.hasOnly()
}

func TestLifeOfANodeInAVM(t *testing.T) {
	if !*useVM {
		t.Skip("runs only with -vm")
	}
	t.Parallel()
	for _, kernel := range []struct{ cgroups, options, limits string }{
		{"v2", "", "/sys/fs/cgroup/$(cut -d: -f3 /proc/$task/cgroup)/memory.max"},
		{"v1", "systemd.unified_cgroup_hierarchy=0", "/sys/fs/cgroup/memory/$(grep memory /proc/$task/cgroup | cut -d: -f3)/memory.limit_in_bytes"},
	} {
		t.Run(kernel.cgroups, func(t *testing.T) {
			t.Parallel()
			n := node{rig.BootVM(t, needMedia(t), kernel.options), t}
			n.Run("dpkg -i /media/old/*.deb")
			n.refuses("agent install", "Give -bind one of: 127.0.0.1 (lo)")
			n.Run("agent install -bind 127.0.0.1")
			n.lives("dpkg -i /media/new/*.deb", func() {
				n.prints("task=$("+counter+" | head -n 1); cat "+kernel.limits, strconv.Itoa(32<<20))
			})

			agent := n.Run(property("MainPID"))
			n.Run("agent job run -detach /media/hog.nomad.hcl")
			n.awaitText(allocs("hog", "{{.ClientStatus}} {{.Cause}}"), "failed out of memory")
			n.prints(property("MainPID"), agent)

			n.Run("dpkg -r caravan")
			n.hasOnly(kept()...)
		})
	}
}

// lives takes an installed node through all that can happen to its service. upgrade is the script that installs
// the new release, and confined checks the limits of the job "count".
func (n node) lives(upgrade string, confined func()) {
	n.prints("systemd-analyze verify caravan.service", "")
	n.Run("agent job run /media/count.nomad.hcl")
	n.awaitText(running("count"), n.Name)
	n.awaitText(property("StatusText"), "calm; 1 alloc; 0 of 0 peers reachable")
	task, plugin := n.Run(counter+" | head -n 1"), n.Run(plugins)
	n.prints("cat /proc/"+task+"/oom_score_adj", "0")
	n.prints("readlink /proc/$("+property("MainPID")+")/ns/mnt", n.Run("readlink /proc/1/ns/mnt"))

	for _, blow := range []string{
		"systemctl restart caravan",
		"systemctl stop caravan; systemctl daemon-reload; systemctl start caravan",
		"kill -KILL $(" + property("MainPID") + ")",
		upgrade,
	} {
		n.replacesAgent(blow)
		n.prints(counter+" | head -n 1", task)
		n.prints(allocs("count", "{{.ClientStatus}} {{.TaskStates.count.Restarts}}"), "running 0")
		confined()
	}
	n.says("agent status", "1.1.0")
	n.watchdogBites()
	n.oldPluginStays(plugin)
	n.reboots()
}

// replacesAgent runs a script, and waits until another agent is ready.
func (n node) replacesAgent(script string) {
	n.t.Helper()
	before := n.Run(property("MainPID"))
	n.Run(script)
	n.Await("[ $(" + property("MainPID") + ") != " + before + " ]; systemctl is-active caravan")
}

// watchdogBites checks that the watchdog spares an agent that works, and replaces one that hangs.
func (n node) watchdogBites() {
	const dropIn = "/run/systemd/system/caravan.service.d"
	n.Run("mkdir " + dropIn + `; printf '[Service]\nWatchdogSec=6\n' > ` + dropIn + "/watchdog.conf")
	n.replacesAgent("systemctl daemon-reload; systemctl restart caravan")
	agent := n.Run(property("MainPID"))
	n.Await("[ $(($(" + property("WatchdogTimestampMonotonic") + ") - $(" + property("ActiveEnterTimestampMonotonic") + "))) -gt 6000000 ]")
	n.prints(property("MainPID"), agent)

	n.replacesAgent("rm -r " + dropIn + "; kill -STOP " + agent + "; systemctl daemon-reload")
	n.says("journalctl -u caravan", "Watchdog timeout")
	n.says("journalctl -u caravan -p err", "SIGABRT", "goroutine ")
}

// oldPluginStays checks that the plugin from before the upgrade gets no new task, and sees its own to the end.
func (n node) oldPluginStays(old string) {
	parent := func(pid string) string { return n.Run("busybox awk '/^PPid/ { print $2 }' /proc/" + pid + "/status") }
	n.Run("agent job run /media/stay.nomad.hcl")
	n.awaitText("cat /var/log/stay", "started")
	current := parent(n.Run(processes("-c trap") + " | head -n 1"))
	if counted := parent(n.Run(counter + " | head -n 1")); counted != old || current == old {
		n.t.Fatalf("the old plugin is %s, the old task's is %s and the new task's %s", old, counted, current)
	}

	n.Run("systemctl stop caravan; touch /run/finish")
	n.awaitText(plugins, current)
	n.Run("systemctl start caravan")
	n.awaitText(allocs("count", `{{.ClientStatus}}{{range .TaskStates.count.Events}}{{if .ExitCode}} {{.ExitCode}}{{end}}{{end}}`), "failed 7")
	lines := strings.Split(n.Run("agent alloc logs "+n.Run(allocs("count", "{{.ID}}"))), "\n")
	for i, line := range lines {
		want := strconv.Itoa(i + 1)
		if i == len(lines)-1 {
			want = "last " + strconv.Itoa(i)
		}
		if line != want {
			n.t.Fatalf("line %d of the task's log is %q, and not %q", i+1, line, want)
		}
	}
}

// reboots checks that a shutdown stops tasks gracefully and before Docker, and that they are back after the boot
// without a command.
func (n node) reboots() {
	id := n.status().Node.ID
	n.Run(`systemd-run -u docker -p RemainAfterExit=yes -p 'ExecStop=/bin/sh -c "echo docker >> /var/log/stay"' true`)
	n.Shutdown()
	n.Boot()
	n.awaitText("xargs < /var/log/stay", "started stopped docker started")
	n.awaitText(allocs("stay", "{{.ClientStatus}} {{.TaskStates.stay.Failed}}"), "running false")
	if after := n.status().Node.ID; after != id {
		n.t.Fatalf("the node was %s, and is now %s", id, after)
	}
}
