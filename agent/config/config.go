// Package config reads and checks an agent's configuration file.
package config

import (
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"caravan/drivers/builtin"
	"caravan/drivers/plugin"
	"caravan/gc"
	"caravan/health"
	"caravan/model"
)

// Where an installed agent keeps its files.
const (
	DefaultPath    = "/etc/caravan/agent.hcl"
	DefaultKeyFile = "/etc/caravan/cluster.key"
	DefaultDataDir = "/var/lib/caravan"
)

// Config is an agent's configuration, with the defaults filled in. It is not changed once it is in use.
type Config struct {
	Name       string `hcl:"name,optional"`
	Datacenter string `hcl:"datacenter,optional"`
	DataDir    string `hcl:"data_dir,optional"`
	LogLevel   string `hcl:"log_level,optional"`
	// BindAddr is where peers and gossip are listened for, and AdvertiseAddr where peers are told to connect.
	BindAddr      Address `hcl:"bind_addr,optional"`
	AdvertiseAddr Address `hcl:"advertise_addr,optional"`

	Addresses *Addresses     `hcl:"addresses,block"`
	Ports     *Ports         `hcl:"ports,block"`
	TLS       *TLS           `hcl:"tls,block"`
	Cluster   *Cluster       `hcl:"cluster,block"`
	Client    *Client        `hcl:"client,block"`
	Server    *Server        `hcl:"server,block"`
	Vault     *Vault         `hcl:"vault,block"`
	Health    *health.Config `hcl:"health,block"`
	Plugins   []pluginBlock  `hcl:"plugin,block"`

	// Drivers is decoded from Plugins, and has the settings of every driver.
	Drivers map[model.DriverName]plugin.Settings
}

// Addresses says where the API, DNS and Consul's API listen.
type Addresses struct {
	HTTP   Address `hcl:"http,optional"`
	DNS    Address `hcl:"dns,optional"`
	Consul Address `hcl:"consul,optional"`
}

// Ports has the agent's ports under Nomad's names. Zero has the kernel pick one.
type Ports struct {
	HTTP   uint16 `hcl:"http,optional"`
	Peers  uint16 `hcl:"rpc,optional"`
	Gossip uint16 `hcl:"serf,optional"`
	DNS    uint16 `hcl:"dns,optional"`
	// Consul is nil unless Consul's HTTP API is to be served.
	Consul *uint16 `hcl:"consul,optional"`
}

// TLS names the API's own certificate. Without one it gets one from the cluster's authority.
type TLS struct {
	CertFile string `hcl:"cert_file,optional"`
	KeyFile  string `hcl:"key_file,optional"`
}

// Takeover says what it takes to replace work that must not run twice.
type Takeover string

// The takeover rules.
const (
	WithMajority Takeover = "majority"
	Always       Takeover = "always"
)

// Cluster says how the node finds its peers, and proves that it is one.
type Cluster struct {
	KeyFile  string   `hcl:"key_file,optional"`
	Join     []string `hcl:"join,optional"`
	Takeover Takeover `hcl:"takeover,optional"`
}

// Default returns the configuration of an empty file.
func Default() *Config {
	name, _ := os.Hostname()
	collect := gc.DefaultConfig()
	drivers := map[model.DriverName]plugin.Settings{}
	for _, driver := range builtin.Drivers() {
		drivers[driver.Name] = driver.NewSettings()
	}
	return &Config{
		Name: name, Datacenter: "dc1", DataDir: DefaultDataDir, LogLevel: "info", BindAddr: "0.0.0.0",
		Addresses: &Addresses{HTTP: "127.0.0.1", DNS: "127.0.0.1", Consul: "127.0.0.1"},
		Ports:     &Ports{HTTP: 4646, Peers: 4647, Gossip: 4648, DNS: 8600},
		TLS:       &TLS{},
		Cluster:   &Cluster{KeyFile: DefaultKeyFile, Takeover: WithMajority},
		Client: &Client{
			NodePool: "default", MaxKillTimeout: "30s", MinDynamicPort: 20000, MaxDynamicPort: 32000,
			Reserved: &Reserved{}, Artifact: &Artifact{},
			GCMaxAllocs: collect.MaxAllocs, GCMaxAge: Duration(collect.MaxAge.String()),
			GCDiskThreshold: collect.DiskThreshold, GCInodeThreshold: collect.InodeThreshold,
			GCInterval: Duration(collect.Interval.String()), GCParallel: collect.Parallel,
		},
		Server: &Server{}, Vault: defaultVault(),
		Health: new(health.DefaultConfig()), Drivers: drivers,
	}
}

// HTTPAddr returns where the API listens on TCP.
func (c *Config) HTTPAddr() netip.AddrPort {
	return netip.AddrPortFrom(c.Addresses.HTTP.Value(), c.Ports.HTTP)
}

// DNSAddr returns where DNS is served.
func (c *Config) DNSAddr() netip.AddrPort {
	return netip.AddrPortFrom(c.Addresses.DNS.Value(), c.Ports.DNS)
}

// PrivatePaths returns the absolute paths of the files and folders that no isolated task may see.
func (c *Config) PrivatePaths() (paths []string, err error) {
	for _, path := range []string{c.DataDir, c.Cluster.KeyFile, c.TLS.KeyFile, c.Vault.KeyFile, filepath.Dir(DefaultPath)} {
		if path == "" {
			continue
		}
		absolute, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		paths = append(paths, absolute)
	}
	return paths, nil
}

// Thresholds returns the thresholds of the health conditions, including those that GC's settings imply.
func (c *Config) Thresholds() health.Config {
	thresholds := *c.Health
	thresholds.DiskUsedPercent, thresholds.InodesUsedPercent = c.Client.GCDiskThreshold, c.Client.GCInodeThreshold
	return thresholds
}

// Address is an IP address as written.
type Address string

// Value returns the address, which is not valid if none was given.
func (a Address) Value() netip.Addr {
	addr, _ := netip.ParseAddr(string(a))
	return addr
}

// Duration is a length of time as written, such as "90s".
type Duration string

// Value returns the length of time, or zero if none was given.
func (d Duration) Value() time.Duration {
	value, _ := time.ParseDuration(string(d))
	return value
}
