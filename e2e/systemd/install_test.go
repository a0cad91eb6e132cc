package systemd

import (
	"testing"
	"time"

	"caravan/internal/rig"
)

const configFile = "/etc/caravan/agent.hcl"

func TestInstallOnOneMachine(t *testing.T) {
	t.Parallel()
	n := node{rig.NewLAN(t).Boot(needMedia(t)), t}
	n.cannotInstall()

	n.Run("umask 077; /media/old/agent install")
	n.prints("stat -c '%a %G' /etc/caravan "+configFile+" "+keyFile+" /var/lib/caravan /var/lib/caravan/agent.sock | xargs",
		"755 root 644 root 600 root 711 root 660 caravan")
	n.installsAgainHarmlessly()
	n.reloads()
	n.survivesAFailedUpgrade()
	n.movesToThePackage()
	n.uninstallsByForce()
}

// cannotInstall checks that each obstacle is named, and leaves nothing behind.
func (n node) cannotInstall() {
	const install = "/media/old/agent install"
	for _, c := range []struct{ script, message, after string }{
		{"setpriv --reuid 65534 " + install, "only root can", ":"},
		{"unshare -m sh -c 'mount -t tmpfs tmpfs /run; " + install + "'", "systemd does not run this machine", ":"},
		{install + " -bind 192.0.2.77", "not an address of this machine", ":"},
		{"busybox ip address add 192.0.2.66/24 dev eth0; " + install, "192.0.2.1 (eth0), 192.0.2.66 (eth0)", "busybox ip address del 192.0.2.66/24 dev eth0"},
		{"cp /bin/true /usr/local/bin/agent; " + install, "is another program", "cmp /bin/true /usr/local/bin/agent; rm /usr/local/bin/agent"},
		{"mkdir /etc/caravan; echo 'unknown = 1' > " + configFile + "; " + install, configFile + ":1", "rm " + configFile + "; rmdir /etc/caravan"},
		{holdPort + install, "ports.http", "systemctl stop squatter"},
	} {
		n.refuses(c.script, c.message)
		n.Run(c.after)
		n.hasOnly()
	}
}

// holdPort takes the port of the HTTP API.
const holdPort = "systemd-run -u squatter -p Type=forking busybox httpd -p 127.0.0.1:4646 -h /srv; "

func (n node) installsAgainHarmlessly() {
	state := "cat /etc/caravan/*; " + property("MainPID")
	before := n.Run(state)
	n.says("/media/old/agent install", "installed and running already", "-join 192.0.2.1")
	n.says("agent install -bind 192.0.2.1 -key-file "+keyFile, "installed and running already")
	n.refuses("agent install -join 192.0.2.9", "does not list 192.0.2.9")
	n.refuses("agent keygen | agent install -key-file -", "holds another key")
	n.says("/media/new/agent install -dry-run", "Replace /usr/local/bin/agent", "Restart")
	n.prints(state, before)
}

func (n node) reloads() {
	agent := n.Run(property("MainPID"))
	class := "agent node status -self -t '{{.NodeClass}}'"
	n.Run(`sed -i -e 's/# node_class/node_class/' -e 's/# name /name /' ` + configFile + "; systemctl reload caravan")
	n.awaitText(class, "worker")
	n.Await("journalctl -u caravan -p warning..warning | grep 'need a restart.*keys=name'")

	n.Run("cp " + configFile + " /root/good; echo 'client {' >> " + configFile)
	n.refuses("systemctl reload caravan")
	n.Run("kill -HUP " + agent)
	n.Await("journalctl -u caravan -p err | grep 'old one stays'")
	n.prints(class, "worker")
	n.prints(property("MainPID"), agent)

	n.refuses("systemctl restart caravan")
	n.prints(property("ActiveState"), "failed")
	n.says(property("StatusText"), configFile)
	n.Run("cp /root/good " + configFile + "; systemctl start caravan")
}

func (n node) survivesAFailedUpgrade() {
	n.Run("agent job run /media/stay.nomad.hcl")
	n.awaitText("cat /var/log/stay", "started")
	// This stands in for a release that does not run on this machine.
	const dropIn = "/run/systemd/system/caravan.service.d"
	n.Run("mkdir " + dropIn + `; printf '[Service]\nExecStartPre=cmp /usr/local/bin/agent /media/old/agent\n' > ` + dropIn + "/old.conf")
	n.refuses("/media/new/agent install", "Undo: Replace /usr/local/bin/agent")
	n.says("rm -r "+dropIn+"; agent status", "1.0.0")
	n.prints("ls -A /usr/local/bin; cat /var/log/stay", "agent\nstarted")
}

func (n node) movesToThePackage() {
	n.says("dpkg -i /media/new/*.deb", "sudo /usr/bin/agent install")
	n.refuses("agent install", "sudo /usr/bin/agent install")
	n.Run("/usr/bin/agent install")
	n.prints("ls -A /usr/local/bin; readlink /proc/$("+property("MainPID")+")/exe; cat /var/log/stay", "/usr/bin/agent\nstarted")
	n.prints("readlink /etc/systemd/system/multi-user.target.wants/caravan.service | sed s,^/usr,,", "/lib/systemd/system/caravan.service")
	n.prints("systemd-analyze verify caravan.service", "")

	// An upgrade to a release that refuses the config fails, and leaves the old agent running.
	agent := n.Run(property("MainPID"))
	n.Run(`printf '# Z\374rich\n' >> /etc/caravan/agent.hcl`)
	n.refuses("dpkg -i /media/new/*.deb", "save the file as UTF-8")
	n.refuses("/usr/bin/agent install", "save the file as UTF-8")
	n.prints(property("MainPID"), agent)
	n.Run("sed -i '$d' /etc/caravan/agent.hcl")
	n.replacesAgent("dpkg --configure caravan")
}

func (n node) uninstallsByForce() {
	n.Run("systemctl stop caravan; grep /secrets /proc/mounts")
	n.refuses("agent uninstall", "-force")
	n.refuses("agent uninstall -force -purge", "not confirmed")
	n.says("agent uninstall -force", "agent node forget")
	n.hasOnly(kept()...)
	n.Run("agent uninstall -purge -yes")
	n.hasOnly()
}

// TestInstallFromAClone builds what is committed, as a newcomer would. It logs how long the first job takes.
func TestInstallFromAClone(t *testing.T) {
	t.Parallel()
	lan, media := rig.NewLAN(t), t.TempDir()
	if onHost("git rev-parse HEAD") != nil {
		rig.Missing(t, "a git checkout")
	}
	const clone = `
		git clone --quiet "file://$(git rev-parse --show-toplevel)" "$1"
		cd "$1"
		CGO_ENABLED=0 go build -buildvcs=auto -trimpath -o "$2/agent" ./cmd/agent
		cp examples/web.nomad.hcl "$2"
		git rev-parse --short=12 HEAD > "$2/commit"`
	if err := onHost(clone, t.TempDir(), media); err != nil {
		t.Fatal(err)
	}
	n := node{lan.Boot(media), t}
	n.says("/media/agent version", "(commit "+n.Run("cat /media/commit")+")")

	began := time.Now()
	n.Run("/media/agent install; agent job run -detach /media/web.nomad.hcl")
	n.awaitText(running("web"), "m1 m1 m1")
	t.Logf("from `agent install` to three running allocs: %s", time.Since(began).Round(time.Millisecond))

	n.awaitText(`for address in $(agent service info -t '{{range .}}{{.Address}}:{{.Port}} {{end}}' web); do
		busybox wget -qO- http://$address; done | grep -o 'replica .' | sort | xargs`, "replica 0 replica 1 replica 2")
}
