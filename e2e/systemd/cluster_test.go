package systemd

import (
	"fmt"
	"slices"
	"testing"

	"caravan/api/wire"
	"caravan/internal/rig"
	"caravan/model"
)

const keyFile = "/etc/caravan/cluster.key"

func TestTwoMachines(t *testing.T) {
	t.Parallel()
	lan, media := rig.NewLAN(t), needMedia(t)
	m1, m2 := node{lan.Boot(media), t}, node{lan.Boot(media), t}
	m1.says("dpkg -i /media/old/*.deb", "sudo agent install")
	m1.says("agent install", "in a cluster of 1 node")
	m1.Run("[ ! -e /usr/local/bin/agent ]; [ -s /usr/share/bash-completion/completions/agent ]")
	m2.Run(fmt.Sprintf("echo %s > /root/key", m1.Run("cat "+keyFile)))

	m2.cannotJoin()
	m2.says(`{ until busybox ps | grep -q '[a]gent install'; do :; done; cat /root/key; } |
		script -qec '/media/old/agent install -join 192.0.2.1' /dev/null`, "The cluster key", "at 192.0.2.2", "in a cluster of 2 nodes")
	m1.Run("agent job run /media/web.nomad.hcl; agent job run /media/stay.nomad.hcl")
	m2.awaitText(running("stay"), "m1 m2")
	m2.Await(property("StatusText") + " | grep '1 of 1 peer reachable'")

	rotateKey(m1, m2)
	handsOver(m2, m1)
	leavesAndReturns(m2, m1)

	m1.says("dpkg -r caravan", "Drain this node's")
	m1.hasOnly(kept()...)
	m2.prints(running("web"), "m2 m2 m2")
}

// cannotJoin checks that each way of getting a join wrong is named, and changes nothing.
func (n node) cannotJoin() {
	const install = "/media/old/agent install "
	n.Run("/media/old/agent keygen > /root/other; echo nonsense > /root/nonsense")
	for flags, message := range map[string]string{
		"-key-file /root/other -join 192.0.2.1":         "has another cluster key",
		"-key-file /root/nonsense -join 192.0.2.1":      "not a cluster key",
		"-key-file $(cat /root/key) -join 192.0.2.1":    "never the key",
		"-key-file /root/missing -join 192.0.2.1":       "cannot read the cluster key",
		"-join 192.0.2.1":                               "-key-file",
		"-key-file /root/key -join 192.0.2.1:9":         "firewall",
		"-key-file /root/key -join 192.0.2.99":          "firewall",
		"-key-file /root/key -join m1.invalid":          "spelling",
		"-key-file /root/key -join http://192.0.2.1/ui": "is not an address",
	} {
		n.refuses(install+flags, message)
	}
	n.says(install+"-key-file - -join 192.0.2.1 -dry-run < /root/key", "Write /etc/caravan/agent.hcl")
	n.hasOnly()
}

// rotateKey changes the cluster key as the operator's guide says, with no agent restarted.
func rotateKey(nodes ...node) {
	first := nodes[0]
	agent, old, next := first.Run(property("MainPID")), first.Run("cat "+keyFile), first.Run("agent keygen")
	first.Run("agent var put secret word=kept")
	for round, keys := range []string{old + " " + next, next + " " + old, next} {
		for _, n := range nodes {
			n.Run(fmt.Sprintf(`printf '%%s\n' %s > %s; systemctl reload caravan`, keys, keyFile))
			n.awaitText("journalctl -u caravan | grep -c 'reloaded the config'", fmt.Sprint(round+1))
		}
	}
	first.prints(property("MainPID"), agent)
	for _, n := range nodes {
		n.Run("systemctl restart caravan")
		n.Await(property("StatusText") + " | grep '1 of 1 peer reachable'")
		n.prints("agent var get -item word secret", "kept")
	}
}

// handsOver checks that a node's services run elsewhere before they stop, though its link goes down during the
// shutdown.
func handsOver(leaver, stayer node) {
	leaver.says(running("web"), leaver.Name)
	leaver.Shutdown()
	stayer.prints(running("web"), "m1 m1 m1")
	var web []wire.AllocStub
	stayer.decode("agent job allocs -json web", &web)
	for _, old := range web {
		if old.NodeName != leaver.Name {
			continue
		}
		end := old.TaskStates["server"]
		relieved := slices.ContainsFunc(web, func(a wire.AllocStub) bool {
			return a.Name == old.Name && a.NodeName == stayer.Name && a.TaskStates["server"].StartedAt.Before(end.FinishedAt)
		})
		if !relieved || end.Failed || old.Cause != model.CauseInterrupted {
			stayer.t.Fatalf("%s ended as %q, failed: %t; its successor ran first: %t", old.Name, old.Cause, end.Failed, relieved)
		}
	}
	leaver.Boot()
	leaver.awaitText("xargs < /var/log/stay", "started stopped started")
	stayer.awaitText(running("stay"), "m1 m2")
}

// leavesAndReturns checks that an uninstalled node is not missed, and that it comes back as itself.
func leavesAndReturns(leaver, stayer node) {
	id := leaver.status().Node.ID
	leaver.says("agent uninstall -dry-run", "Leave the cluster")
	leaver.Run("systemctl is-active caravan; agent uninstall")
	leaver.hasOnly(append(kept(), "/usr/local/bin/agent")...)
	if status := stayer.status(); status.Roster.Members != 1 || !status.Roster.Majority || len(status.Peers) != 0 {
		stayer.t.Fatalf("after the uninstall, the roster is %+v and the peers are %+v", status.Roster, status.Peers)
	}
	leaver.says("agent uninstall", "not installed")

	leaver.says("agent install", "in a cluster of 2 nodes")
	stayer.awaitText(running("stay"), "m1 m2")
	if back := leaver.status().Node; back.ID != id || !back.Eligible {
		leaver.t.Fatalf("the node %s came back as %+v", id, back)
	}
}

func TestCloneIsStoppedAndToldWhy(t *testing.T) {
	t.Parallel()
	lan, media := rig.NewLAN(t), needMedia(t)
	m1, m2 := node{lan.Boot(media), t}, node{lan.Boot(media), t}
	m1.Run("/media/old/agent install")
	m2.Run(fmt.Sprintf("echo %s > /root/key; mkdir -m 700 /var/lib/caravan; echo '%s' > /var/lib/caravan/node-id",
		m1.Run("cat "+keyFile), m1.Run("cat /var/lib/caravan/node-id")))
	m2.refuses("/media/old/agent install -join 192.0.2.1 -key-file /root/key", "this data folder is a copy")
	m2.hasOnly("/var/lib/caravan")

	m2.Run(`dpkg -i /media/old/*.deb; mkdir /etc/caravan; cp /root/key ` + keyFile + `
		echo 'cluster { join = ["192.0.2.1"] }' > /etc/caravan/agent.hcl; systemctl start --no-block caravan`)
	m2.awaitText(property("ActiveState"), "failed")
	m2.says(property("StatusText"), "this data folder is a copy")
	m2.prints(property("NRestarts"), "0")
	m1.prints(property("NRestarts"), "0")
}
