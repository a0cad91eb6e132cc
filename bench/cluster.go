package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	keys "caravan/cluster"
	"caravan/internal/lab"
)

// cluster is some hosts that run one product.
type cluster struct {
	product *product
	driver  string // beside raw_exec
	busybox string // its path, if there is one
	dir     string
	// out is where tasks leave files. It lies under /dev, so that a task which mounts it does not hold data by that.
	out   string
	lan   *lab.LAN
	nodes []*node
}

type node struct {
	name   string
	dir    string
	host   *lab.Host
	api    *api.Client
	agent  *exec.Cmd
	exited chan struct{}
}

func (c *cluster) keyFile() string { return filepath.Join(c.dir, "cluster.key") }

func (c *cluster) cgroupPrefix() string { return "bench-" + filepath.Base(c.dir) + "-" }

// withHosts boots some hosts, and removes them and all that ran there once use returns.
func (t *trial) withHosts(ctx context.Context, size int, use func(*cluster) error) (err error) {
	c := &cluster{product: t.product, driver: t.driver}
	c.busybox, _ = exec.LookPath("busybox")
	if c.dir, err = os.MkdirTemp(t.dir, ""); err != nil {
		return err
	}
	if c.lan, err = lab.NewLAN(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.remove()) }()
	if c.out, err = os.MkdirTemp("/dev/shm", "caravan-bench-"); err != nil {
		return err
	}
	if err := os.Chmod(c.out, 0o777); err != nil {
		return err
	}
	for i := range size {
		n := &node{name: "n" + strconv.Itoa(i+1), host: c.lan.Add()}
		n.dir = filepath.Join(c.dir, n.name)
		n.api, err = api.NewClient(&api.Config{Address: "http://node", HttpClient: &http.Client{Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.product.dial(ctx, c, n) },
		}}})
		if err = errors.Join(err, os.Mkdir(n.dir, 0o755), n.host.Boot()); err != nil {
			return err
		}
		c.nodes = append(c.nodes, n)
		if c.driver == dockerDriver {
			if err := c.startEngine(ctx, n); err != nil {
				return err
			}
		}
	}
	if err := os.WriteFile(c.keyFile(), []byte(keys.NewKey()), 0o600); err != nil {
		return err
	}
	return use(c)
}

// withCluster is withHosts with every agent started and ready.
func (t *trial) withCluster(ctx context.Context, size int, use func(*cluster) error) error {
	return t.withHosts(ctx, size, func(c *cluster) error {
		for _, n := range c.nodes {
			if err := c.start(n); err != nil {
				return err
			}
		}
		for _, n := range c.nodes {
			if err := until(ctx, "every node ready", 10*time.Millisecond, func() bool {
				listed, _, _ := n.api.Nodes().List(nil)
				return size == len(slices.DeleteFunc(listed, func(peer *api.NodeListStub) bool {
					return peer.Status != api.NodeStatusReady || peer.Drivers[c.driver] == nil || !peer.Drivers[c.driver].Healthy
				}))
			}); err != nil {
				return err
			}
		}
		return use(c)
	})
}

func (c *cluster) start(n *node) error {
	peers := []string{}
	for _, other := range c.nodes {
		if other != n {
			peers = append(peers, other.host.Addr.String())
		}
	}
	list, err := json.Marshal(peers)
	if err != nil {
		return err
	}
	path := filepath.Join(n.dir, "agent.hcl")
	config := fmt.Sprintf("name = %q\ndata_dir = %q\nbind_addr = %q\n", n.name, filepath.Join(n.dir, "data"), n.host.Addr)
	config += fmt.Sprintf(dockerConfig, n.engineEndpoint())
	if err := os.WriteFile(path, []byte(config+c.product.config(c, n, string(list))), 0o600); err != nil {
		return err
	}
	agent, exited := exec.Command(c.product.binary, c.product.verb, "-config", path), make(chan struct{})
	if err := n.host.Start(agent); err != nil {
		return err
	}
	n.agent, n.exited = agent, exited
	go func() {
		defer close(exited)
		agent.Wait() //nolint:errcheck // It always ends by being killed.
	}()
	return nil
}

func (c *cluster) remove() error {
	err := c.lan.Close()
	for _, n := range c.nodes {
		if id, failure := os.ReadFile(filepath.Join(n.dir, "data", "node-id")); failure == nil {
			err = errors.Join(err, lab.RemoveCgroups("caravan-"+strings.Fields(string(id))[0]))
		}
	}
	return errors.Join(err, lab.RemoveCgroups(c.cgroupPrefix()), os.RemoveAll(c.dir), os.RemoveAll(c.out))
}

// sleepers counts the service tasks that really run on some nodes.
func sleepers(nodes ...*node) (count int) {
	for _, n := range nodes {
		for _, p := range n.host.Processes() {
			if slices.Equal(p.Args(), []string{"sleep", forever}) {
				count++
			}
		}
	}
	return count
}
