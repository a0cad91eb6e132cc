package rig

// HideCgroups is a script for the mount namespace of a Nomad agent. Every Nomad on a machine uses the same cgroups, so one
// that has none cannot disturb a real one.
const HideCgroups = "umount --recursive /sys/fs/cgroup"

// NomadConfig returns the config of a Nomad that is both server and client, with more lines for its client block. It keeps
// Nomad from looking for clouds' metadata, an update service, Consul and Vault, as it would by default.
func NomadConfig(client string) string {
	return `
disable_update_check = true
limits { http_max_conns_per_client = 0 }
consul {
  auto_advertise   = false
  client_auto_join = false
  server_auto_join = false
}
server {
  enabled          = true
  bootstrap_expect = 1
  default_scheduler_config { memory_oversubscription_enabled = true }
}
client {
  enabled = true
  options = {
    "driver.allowlist"     = "raw_exec"
    "fingerprint.denylist" = "consul,vault,env_aws,env_azure,env_digitalocean,env_gce"
  }` + client + `}
plugin "raw_exec" {
  config { enabled = true }
}
`
}
