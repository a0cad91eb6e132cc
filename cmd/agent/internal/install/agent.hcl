# This node's configuration. What is commented out shows the default, or an example where it says so.
# After a change, run `systemctl reload caravan`; the journal names any key that needs `systemctl restart caravan`.
# Neither disturbs a task. Every key is described in docs/configuration.md.

# name       = "web-1"              # an example: the default is the host name
# datacenter = "dc1"
# data_dir   = "/var/lib/caravan"
# log_level  = "info"               # debug, info, warn or error

# Where peers connect (TCP 4647) and gossip (TCP and UDP 4648), and where tasks get their ports.
# With "0.0.0.0" it listens everywhere, and follows an address that changes between boots.
# bind_addr = "0.0.0.0"

cluster {
  # Whoever can read this file is root on every node.
  # key_file = "/etc/caravan/cluster.key"

  # Nodes to find the cluster through, as HOST or HOST:PORT. Those that it has met are remembered.
  # join = []
}

# The HTTP API needs a token over TCP, and uses TLS on any address but loopback.
addresses {
  # http = "127.0.0.1"
  # dns  = "127.0.0.1"
}

client {
  # Examples of what a job's constraints can ask for.
  # node_class = "worker"
  # meta       = { rack = "r1" }

  # What allocs are not given, in MHz and MB.
  reserved {
    # cpu    = 0
    # memory = 0
  }

  # An example of a folder that jobs may mount.
  # host_volume "data" { path = "/srv/data" }
}

# An example that lets Docker jobs reach the host, which makes whoever may submit one root on this machine.
# plugin "docker" {
#   config {
#     allow_privileged = true
#     volumes { enabled = true }
#   }
# }
