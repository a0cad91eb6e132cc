package lab

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// DockerEndpoint returns the URL of the socket of an engine that keeps its files in a folder.
func DockerEndpoint(dir string) string { return "unix://" + filepath.Join(dir, "docker.sock") }

// StartDocker starts an engine of the host's own, which ends with the host, and does not wait for it to answer. The
// engine keeps its files and its "log" in a folder, and its containers under a cgroup that [RemoveCgroups] can remove.
// It trusts any registry on the LAN.
func (h *Host) StartDocker(dir, cgroup string) error {
	// The real machine's engine must be neither found nor disturbed.
	err := h.Shell(`for dir in /run /etc/docker; do [ ! -d $dir ] || mount -t tmpfs none $dir; done`)
	if err = errors.Join(err, os.MkdirAll(dir, 0o711), os.WriteFile(filepath.Join(dir, "daemon.json"), []byte("{}"), 0o600)); err != nil {
		return err
	}
	engine := exec.Command("sh", "-c", `exec dockerd --host "$2" --config-file "$1/daemon.json" --data-root "$1/data" `+
		`--exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "$3" --insecure-registry "$4/24" >> "$1/log" 2>&1`,
		"sh", dir, DockerEndpoint(dir), cgroup, Address(0).String())
	if err := h.Start(engine); err != nil {
		return err
	}
	go func() { _ = engine.Wait() }() // it is always killed
	return nil
}
