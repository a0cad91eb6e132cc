package main

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
)

// product is how to run one of the two programs, and reach its API.
type product struct {
	name   string
	binary string
	verb   string
	config func(c *cluster, n *node, peers string) string
	dial   func(ctx context.Context, c *cluster, n *node) (net.Conn, error)
	// keepsAllOutput is set if it promises to lose none of a container's output.
	keepsAllOutput bool
}

// clientConfig tells both that they have far more room than the machine has, so that neither ever queues a task.
func clientConfig(c *cluster) string {
	return fmt.Sprintf(`
  cpu_total_compute = 100000
  memory_total_mb   = 100000
  network_interface = "eth0"
  host_volume "out" { path = %q }
`, c.out)
}

// dockerConfig names a node's own engine even if it has none, so that this machine's is never found.
const dockerConfig = `plugin "docker" {
  config {
    endpoint = %q
    volumes { enabled = true }
  }
}
`

func caravan(binary string) *product {
	return &product{
		name: "caravan", binary: binary, verb: "start", keepsAllOutput: true,
		config: func(c *cluster, _ *node, peers string) string {
			return fmt.Sprintf("cluster {\n  key_file = %q\n  join = %s\n}\nclient {%s}\n", c.keyFile(), peers, clientConfig(c))
		},
		dial: func(ctx context.Context, _ *cluster, n *node) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(n.dir, "data", "agent.sock"))
		},
	}
}

// nomad makes every node both server and client, with Raft on disk, as a small cluster is run. Its settings are
// the defaults, except that it looks for no cloud, update service, Consul or Vault, and that exec gets the smallest
// chroot that works: the default one, which it copies for each task, takes far longer.
func nomad(binary string) *product {
	const config = `disable_update_check = true
limits { http_max_conns_per_client = 0 }
consul {
  auto_advertise   = false
  client_auto_join = false
  server_auto_join = false
}
server {
  enabled          = true
  bootstrap_expect = %d
  %s
}
client {
  enabled = true
  options = {
    "driver.allowlist"     = "raw_exec,%s"
    "fingerprint.denylist" = "consul,vault,env_aws,env_azure,env_digitalocean,env_gce"
  }%s}
plugin "raw_exec" {
  config { enabled = true }
}
`
	return &product{
		name: "nomad", binary: binary, verb: "agent",
		config: func(c *cluster, _ *node, peers string) string {
			join := ""
			if len(c.nodes) > 1 {
				join = "server_join {\n retry_interval = \"1s\"\n retry_join = " + peers + "\n}"
			}
			client := clientConfig(c)
			if c.driver == execDriver {
				client += fmt.Sprintf("  chroot_env { %q = %[1]q }\n", c.busybox)
			}
			return fmt.Sprintf(config, len(c.nodes), join, c.driver, client)
		},
		dial: func(ctx context.Context, c *cluster, n *node) (net.Conn, error) {
			return c.lan.DialContext(ctx, "tcp", net.JoinHostPort(n.host.Addr.String(), "4646"))
		},
	}
}
