package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// Reload returns the configuration that a running agent takes on when its file has changed to next, and the keys
// whose change has to wait for a restart.
func (c *Config) Reload(next *Config) (live *Config, waiting []string) {
	live = new(*next)
	live.Client = new(*next.Client)
	hold(&waiting, "name", &live.Name, c.Name)
	hold(&waiting, "data_dir", &live.DataDir, c.DataDir)
	hold(&waiting, "bind_addr", &live.BindAddr, c.BindAddr)
	hold(&waiting, "advertise_addr", &live.AdvertiseAddr, c.AdvertiseAddr)
	hold(&waiting, "addresses", &live.Addresses, c.Addresses)
	hold(&waiting, "ports", &live.Ports, c.Ports)
	hold(&waiting, "tls", &live.TLS, c.TLS)
	hold(&waiting, "server", &live.Server, c.Server)
	hold(&waiting, "vault", &live.Vault, c.Vault)
	hold(&waiting, "client.max_kill_timeout", &live.Client.MaxKillTimeout, c.Client.MaxKillTimeout)
	hold(&waiting, "client.artifact", &live.Client.Artifact, c.Client.Artifact)
	hold(&waiting, "client.chroot_env", &live.Client.ChrootEnv, c.Client.ChrootEnv)
	live.Drivers = c.Drivers
	for _, name := range slices.Sorted(maps.Keys(c.Drivers)) {
		hold(&waiting, fmt.Sprintf("plugin %q", name), new(next.Drivers[name]), c.Drivers[name])
	}
	return live, waiting
}

// hold puts a setting back to the value that it is running with, and notes its key if that is a change.
func hold[T any](waiting *[]string, key string, setting *T, running T) {
	if !reflect.DeepEqual(*setting, running) {
		*waiting = append(*waiting, key)
	}
	*setting = running
}
