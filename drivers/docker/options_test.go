package docker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/internal/rig"
	"caravan/model"
)

func TestOptionsReachTheContainer(t *testing.T) {
	n := newNode(t, NodeConfig{Volumes: &NodeVolumes{Enabled: true}, AllowCaps: []string{"all"}, ExtraLabels: []string{"task_*"}})
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "file"), []byte("from the host\n"), 0o644))
	task := n.task(`echo "$(hostname) $(pwd) $(id -G) $(ulimit -Sn):$(ulimit -Hn) $(cat /proc/self/oom_score_adj)"
		cat /outside/file /volume/file /proc/sys/net/core/somaxconn /sys/class/net/eth0/address /etc/hosts /etc/resolv.conf
		grep CapBnd /proc/self/status; ls -l /dev/nothing; df -k /dev/shm /scratch
		touch /x /outside/x /volume/x 2>&1; touch /alloc/a /local/b /secrets/c /data/d`, block{
		"hostname": "box", "work_dir": "/tmp", "group_add": []int{77}, "oom_score_adj": "500", "readonly_rootfs": true,
		"ulimit": []block{{"nofile": "100:200"}}, "sysctl": block{"net.core.somaxconn": 999}, "shm_size": 3 << 20,
		"mac_address": "02:00:00:00:00:07", "extra_hosts": []string{"db:192.0.2.7"}, "dns_search_domains": []string{"example.test"},
		"cap_drop": []string{"all"}, "cap_add": []string{"net_raw"}, "labels": []block{{"team": "red"}},
		"volumes": []string{outside + ":/outside:ro", "new/folder:/data"},
		"mount":   []block{{"type": "tmpfs", "target": "/scratch", "tmpfs_options": []block{{"size": 5 << 20}}}},
		"devices": []block{{"host_path": "/dev/null", "container_path": "/dev/nothing"}},

		"cpu_hard_limit": true, "pids_limit": 50, "memory_hard_limit": 128,
	})
	task.Spec.Mounts = []drivers.Mount{{HostPath: outside, TaskPath: "volume", ReadOnly: true}}
	contains(t, printed(t, task), "box /tmp 0 77 100:200 500\nfrom the host\nfrom the host\n999\n02:00:00:00:00:07\n",
		"192.0.2.7\tdb", "search example.test", "CapBnd:\t0000000000002000", "/dev/nothing", " 3072 ", " 5120 ",
		" /x: Read-only", "/outside/x: Read-only", "/volume/x: Read-only")
	for _, file := range []string{"alloc/a", "main/local/b", "main/secrets/c", "main/new/folder/d"} {
		_, err := os.Stat(filepath.Join(task.Spec.AllocDir, file))
		must(t, err)
	}
	c, err := n.engine.Client.ContainerInspect(t.Context(), containerName(task.Spec.ID))
	must(t, err)
	h := c.HostConfig
	drivertest.Equal(t, "limits", [...]int64{h.CPUShares, h.CPUQuota, *h.PidsLimit, h.MemoryReservation >> 20, h.Memory >> 20},
		[...]int64{100, 10_000, 50, 64, 128})
	drivertest.Equal(t, "labels", c.Config.Labels["team"]+" "+c.Config.Labels["com.hashicorp.nomad.task_name"], "red main")
}

func TestLongAndUnfinishedLines(t *testing.T) {
	n := newNode(t, NodeConfig{})
	const script = `printf 'a é b\n\n'; head -c 40000 /dev/zero | tr '\0' x; printf '\nend'`
	want := "a é b\n\n" + strings.Repeat("x", 40000) + "\nend"
	drivertest.Equal(t, "output", printed(t, n.task(script, nil)) == want, true)
	drivertest.Equal(t, "a terminal's output", printed(t, n.task(script, block{"tty": true})) == strings.ReplaceAll(want, "\n", "\r\n"), true)
	const binary = `head -c 20000 /dev/zero | tr '\0' '\377'; echo; printf a; yes é | head -n 20000 | tr -d '\n'; head -c 16384 /dev/zero`
	drivertest.Equal(t, "output that is not UTF-8, or that the engine cuts inside a character",
		printed(t, n.task(binary, nil)) == strings.Repeat("\xff", 20000)+"\na"+strings.Repeat("é", 20000)+strings.Repeat("\x00", 16384), true)
	chosen := block{"type": "json-file"}
	drivertest.Equal(t, "through the engine's API", printed(t, n.task(script, block{"logging": chosen})) == want, true)
	drivertest.Equal(t, "a terminal's, through the API",
		printed(t, n.task(script, block{"tty": true, "logging": chosen})) == strings.ReplaceAll(want, "\n", "\r\n"), true)
	drivertest.Equal(t, "output that the engine drops", printed(t, n.task(script, block{"logging": block{"type": "none"}})), "")
}

func TestPrivilegedContainers(t *testing.T) {
	n := newNode(t, NodeConfig{AllowPrivileged: true})
	if strings.HasPrefix(n.driver.connection().info.ServerVersion, "20.") {
		for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
			if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); held == 0 {
				t.Skipf("this engine starts no privileged container unless it has every capability, and it lacks number %d", capability)
			}
		}
	}
	const mount = "mount -t tmpfs tmpfs /tmp 2>/dev/null && echo mounted; [ -c /dev/kmsg ] && echo has the devices; true"
	drivertest.Equal(t, "unprivileged", printed(t, n.task(mount, nil)), "")
	drivertest.Equal(t, "privileged", printed(t, n.task(mount, block{"privileged": true})), "mounted\nhas the devices\n")
}

func TestDevices(t *testing.T) {
	n := newNode(t, NodeConfig{AllowPrivileged: true})
	// Unlike /dev/null, this is a device that a container may not open unless it is given it.
	const open = "for mode in '<' '>'; do (eval exec 3$mode/dev/given) 2>/dev/null && echo $mode; done; true"
	for permissions, want := range map[string]string{"r": "<\n", "rw": "<\n>\n"} {
		device := block{"host_path": "/dev/loop-control", "container_path": "/dev/given", "cgroup_permissions": permissions}
		drivertest.Equal(t, permissions, printed(t, n.task(open, block{"devices": []block{device}})), want)
	}
}

func TestRemappedRootCanWriteWhatTheDriverMakes(t *testing.T) {
	engine := rig.StartDocker(t)
	engine.RemapUsers(t)
	n := newNodeOn(t, engine, NodeConfig{})
	task := n.task("touch /data/file && echo >> /etc/hosts && cat /proc/self/uid_map",
		block{"volumes": []string{"new:/data"}, "extra_hosts": []string{"db:192.0.2.7"}})
	n.sandbox(task, model.BridgeNetworking)
	contains(t, printed(t, task), " 200000 ")
}

func TestTheAllocIDLabelMustBeNamed(t *testing.T) {
	facts := labelFacts{task: drivers.TaskSpec{ID: drivers.TaskID{Alloc: "a1"}}}
	for pattern, want := range map[string]string{"alloc_id": "a1", "*": "", "*_id": ""} {
		drivertest.Equal(t, pattern, extraLabels([]string{pattern}, facts)["com.hashicorp.nomad.alloc_id"], want)
	}
}
