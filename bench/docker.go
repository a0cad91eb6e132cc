package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"caravan/internal/lab"
)

// localImage is on each node from the start.
const localImage = "busybox:local"

// importScript gives the engine $1 an image $2 of this machine's static busybox, with $3 bytes that do not compress.
const importScript = `
	root=$(mktemp -d)
	trap 'rm -r "$root"' EXIT
	chmod 755 "$root"
	mkdir "$root/bin"
	cp "$(command -v busybox)" "$root/bin"
	for applet in sh sleep yes head; do ln -s busybox "$root/bin/$applet"; done
	head -c "$3" /dev/urandom > "$root/ballast"
	tar -C "$root" -c . | docker -H "$1" import - "$2"`

func (n *node) engineDir() string { return filepath.Join(n.dir, "docker") }

func (n *node) engineEndpoint() string { return lab.DockerEndpoint(n.engineDir()) }

// startEngine gives a node a Docker engine that has the local image.
func (c *cluster) startEngine(ctx context.Context, n *node) error {
	if err := n.host.StartDocker(n.engineDir(), c.cgroupPrefix()+n.name); err != nil {
		return err
	}
	if err := until(ctx, "the engine", 100*time.Millisecond, func() bool {
		return n.host.Shell(`docker -H "$1" version`, n.engineEndpoint()) == nil
	}); err != nil {
		return err
	}
	return n.host.Shell(importScript, n.engineEndpoint(), localImage, "0")
}

// publish starts a registry on a host of its own, and puts an image there that no node has.
func (c *cluster) publish(ctx context.Context, bytes int) (registry *lab.Host, image string, err error) {
	registry, n := c.lan.Add(), c.nodes[0]
	address, config := registry.Addr.String()+":5000", filepath.Join(c.dir, "registry.yml")
	text := fmt.Sprintf("version: 0.1\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}}\n", address, filepath.Join(c.dir, "registry"))
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return nil, "", err
	}
	if err := registry.Boot(); err != nil {
		return nil, "", err
	}
	server := exec.Command("docker-registry", "serve", config)
	if err := registry.Start(server); err != nil {
		return nil, "", err
	}
	go server.Wait() //nolint:errcheck // It always ends by being killed.
	if err := until(ctx, "the registry", 50*time.Millisecond, func() bool {
		conn, err := c.lan.DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil
	}); err != nil {
		return nil, "", err
	}
	image = address + "/app:2"
	err = n.host.Shell(importScript+`; docker -H "$1" push "$2"; docker -H "$1" rmi "$2"`, n.engineEndpoint(), image, strconv.Itoa(bytes))
	return registry, image, err
}
