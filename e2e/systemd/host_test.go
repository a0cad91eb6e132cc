package systemd

import (
	"testing"

	"caravan/internal/rig"
)

func TestServiceNamesResolveThroughResolved(t *testing.T) {
	t.Parallel()
	const dropIn = "/etc/systemd/resolved.conf.d/caravan.conf"
	n := node{rig.NewLAN(t).Boot(needMedia(t)), t}
	n.Run("systemctl start systemd-resolved; ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf")
	n.says("/media/new/agent install", "only in containers")
	n.Run("[ ! -e " + dropIn + " ]")

	n.says("resolvectl dns eth0 192.0.2.1; agent install", "Restart systemd-resolved")
	n.says("agent install", "installed and running already")
	n.Run("agent job run -detach /media/named.nomad.hcl")
	n.awaitText("xargs < /var/log/found", "203.0.113.5 db.service.consul")
	n.says("resolvectl dns", "192.0.2.1")

	n.Run("agent uninstall -purge -yes; [ ! -e " + dropIn + " ]")
	n.prints("resolvectl dns | grep Global", "Global:")
}

func TestDockerInAVM(t *testing.T) {
	if !*useVM {
		t.Skip("runs only with -vm")
	}
	t.Parallel()
	n := node{rig.BootDockerVM(t, needMedia(t)), t}
	n.prints("docker info -f '{{.CgroupVersion}} {{.CgroupDriver}}'", "2 systemd")
	n.Run("/media/new/agent install -bind 127.0.0.1; agent job run -detach /media/containers.nomad.hcl")
	n.awaitText(allocs("containers", `{{.TaskGroup}} {{.ClientStatus}}{{if eq .ClientStatus "failed"}} {{.Cause}}{{end}}`),
		"calm running\nhog failed out of memory")

	calm := n.Run(allocs("containers", `{{if eq .TaskGroup "calm"}}{{.ID}}{{end}}`))
	limits := "cd /sys/fs/cgroup/system.slice/docker-*.scope; cat memory.low memory.max memory.swap.max pids.max | xargs"
	n.awaitText(limits, "33554432 67108864 0 50")
	n.awaitText("agent alloc logs "+calm, "started")
	n.replacesAgent("systemctl restart caravan")
	n.prints(allocs("containers", `{{if eq .TaskGroup "calm"}}{{.ClientStatus}} {{.TaskStates.calm.Restarts}}{{end}}`), "running 0")
	n.Await("agent alloc status -stats " + calm + " | grep '[1-9].*iB resident'")
}
