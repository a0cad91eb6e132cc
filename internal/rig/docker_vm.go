package rig

import (
	"os"
	"path/filepath"
	"testing"
)

// copyDocker fills $2 with the files of $1, and with this machine's engine and the libraries that it needs.
const copyDocker = `
	cp -a "$1/." "$2"
	mkdir -p "$2/docker/lib"
	for program in dockerd docker-proxy containerd containerd-shim-runc-v2 runc docker; do
		cp "$(PATH=$3:/usr/sbin:/usr/bin command -v $program)" "$2/docker"
		ldd "$2/docker/$program" | awk '$3 ~ /^\// { print $3 }' | xargs -r cp -L -t "$2/docker/lib"
	done`

// startEngine runs the engine as a service. The kernel is booted without its modules, so there is no bridge or overlay.
const startEngine = `
	cp -n /media/docker/lib/* /usr/lib/x86_64-linux-gnu/ || true
	rm -r /media/docker/lib
	ln -s /media/docker/* /usr/local/bin/
	service() { systemd-run --unit $1 -p Type=notify -p Delegate=yes -p TimeoutStartSec=170 "$@" || { journalctl -u $1; exit 1; }; }
	service containerd
	service dockerd --bridge none --iptables=false --ip6tables=false --storage-driver vfs
	docker import /media/busybox.tar busybox:1`

// BootDockerVM is [BootVM] on pure cgroup v2, with an engine that has the image busybox:1. Its containers can use only
// the host's network.
func BootDockerVM(tb testing.TB, media string) *Machine {
	tb.Helper()
	NeedProgram(tb, "dockerd")
	all := tb.TempDir()
	shell(tb, copyDocker, media, all, os.Getenv(currentDocker))
	must(tb, os.WriteFile(filepath.Join(all, "busybox.tar"), busyboxLayer(tb, "busybox:1").Bytes(), 0o644))
	m := BootVM(tb, all, "")
	m.Run(startEngine)
	return m
}
