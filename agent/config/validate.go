package config

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/docker/go-units"

	"caravan/model"
)

// problems gathers what is wrong, each under the key that it concerns.
type problems []error

func (p *problems) add(key string, err error) {
	if err != nil {
		*p = append(*p, fmt.Errorf("%s: %w", key, err))
	}
}

func (p *problems) require(holds bool, key, format string, args ...any) {
	if !holds {
		p.add(key, fmt.Errorf(format, args...))
	}
}

func (p *problems) address(key string, a Address) {
	p.require(a.Value().IsValid(), key, "%q is not an IP address", a)
}

func (p *problems) duration(key string, d Duration) {
	value, err := time.ParseDuration(string(d))
	p.require(err == nil && value > 0, key, "%q is not a length of time such as \"90s\" or \"12h\"", d)
}

func (p *problems) name(key, name string) {
	const marks = "._-"
	foreign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune(marks, r)
	}
	valid := name != "" && len(name) <= 128 && !strings.ContainsAny(name[:1], marks) && !strings.ContainsFunc(name, foreign)
	p.require(valid, key, "%q must be 1 to 128 letters, digits, dots, dashes or underscores", name)
}

// Level returns the level from which messages are logged.
func (c *Config) Level() slog.Level {
	var level slog.Level
	level.UnmarshalText([]byte(c.LogLevel)) //nolint:errcheck // Validate has checked it.
	return level
}

// Validate reports every setting that is malformed or out of range. It looks at no file.
func (c *Config) Validate() error {
	var p problems
	p.name("name", c.Name)
	p.name("datacenter", c.Datacenter)
	p.require(c.DataDir != "", "data_dir", "it must name a folder")
	p.require(new(slog.Level).UnmarshalText([]byte(c.LogLevel)) == nil, "log_level", "%q is not debug, info, warn or error", c.LogLevel)
	p.address("bind_addr", c.BindAddr)
	if c.AdvertiseAddr != "" {
		p.address("advertise_addr", c.AdvertiseAddr)
		p.require(!c.AdvertiseAddr.Value().IsUnspecified(), "advertise_addr", "peers cannot connect to %s", c.AdvertiseAddr)
	}
	p.address("addresses.http", c.Addresses.HTTP)
	p.address("addresses.dns", c.Addresses.DNS)
	p.address("addresses.consul", c.Addresses.Consul)
	p.require((c.TLS.CertFile == "") == (c.TLS.KeyFile == ""), "tls", "cert_file and key_file go together")
	c.Cluster.validate(&p)
	c.Client.validate(&p)
	c.Server.validate(&p)
	c.Vault.validate(&p)
	p.add("health", c.Thresholds().Validate())
	for _, name := range slices.Sorted(maps.Keys(c.Drivers)) {
		p.add(fmt.Sprintf("plugin %q", name), c.Drivers[name].Validate())
	}
	return errors.Join(p...)
}

func (c *Cluster) validate(p *problems) {
	p.require(c.KeyFile != "", "cluster.key_file", "it must name a file")
	p.require(c.Takeover == WithMajority || c.Takeover == Always, "cluster.takeover", "%q is not %q or %q", c.Takeover, WithMajority, Always)
	for _, target := range c.Join {
		p.add("cluster.join", CheckJoin(target))
	}
}

// CheckJoin says why a string is not a host name or IP address with an optional port.
func CheckJoin(target string) error {
	host, port, err := net.SplitHostPort(target)
	if err != nil {
		host, port = strings.Trim(target, "[]"), "1"
	}
	_, notIP := netip.ParseAddr(host)
	number, badPort := strconv.ParseUint(port, 10, 16)
	if badPort != nil || number == 0 || notIP != nil && !regexp.MustCompile(`^[\w.-]+$`).MatchString(host) {
		return fmt.Errorf("%q is not an address such as \"192.0.2.12\" or \"node2.example.com:4648\"", target)
	}
	return nil
}

func (c *Client) validate(p *problems) {
	p.require(model.IsWord(c.NodePool, model.LabelMarks), "client.node_pool",
		"%q must be 1 to %d letters, digits, dashes or underscores, or no job could name it", c.NodePool, model.MaxWord)
	p.require(c.NodePool != "all", "client.node_pool", `"all" stands for every pool, so no node can be in it`)
	p.require(min(c.CPUTotal, c.MemoryTotalMB, c.DiskTotalMB) >= 0, "client", "the totals of CPU, memory and disk cannot be negative")
	p.require(min(c.Reserved.CPU, c.Reserved.MemoryMB, c.Reserved.DiskMB) >= 0, "client.reserved", "an amount cannot be negative")
	p.require(0 < c.MinDynamicPort && c.MinDynamicPort <= c.MaxDynamicPort, "client.min_dynamic_port", "it must be from 1 to max_dynamic_port")
	_, err := c.Reserved.Cores.parse()
	p.add("client.reserved.cores", err)
	_, err = c.Reserved.Ports.parse()
	p.add("client.reserved.reserved_ports", err)

	before := len(*p)
	p.duration("client.max_kill_timeout", c.MaxKillTimeout)
	p.duration("client.gc_max_age", c.GCMaxAge)
	p.duration("client.gc_interval", c.GCInterval)
	if len(*p) == before {
		p.add("client", c.GC().Validate())
	}
	for _, source := range slices.Sorted(maps.Keys(c.ChrootEnv)) {
		target := c.ChrootEnv[source]
		p.require(filepath.IsAbs(source) && filepath.Join("/", target) != "/", "client.chroot_env",
			"%q = %q must map an absolute path of the host to a path below the task's root", source, target)
	}
	c.validateHostResources(p)
	c.Artifact.validate(p)
}

func (c *Client) validateHostResources(p *problems) {
	seen := map[string]bool{fmt.Sprintf("client.host_network %q", model.DefaultHostNetwork): true}
	once := func(key string) {
		p.require(!seen[key], key, "that name is taken")
		seen[key] = true
	}
	for _, volume := range c.HostVolumes {
		key := fmt.Sprintf("client.host_volume %q", volume.Name)
		once(key)
		p.require(filepath.IsAbs(volume.Path), key, "the path %q is not absolute", volume.Path)
	}
	for _, network := range c.HostNetworks {
		key := fmt.Sprintf("client.host_network %q", network.Name)
		once(key)
		p.require(network.CIDR != "" || network.Interface != "", key, "it needs a cidr or an interface")
		_, err := netip.ParsePrefix(network.CIDR)
		p.require(network.CIDR == "" || err == nil, key, "%q is not a network such as \"192.0.2.0/24\"", network.CIDR)
	}
}

func (a *Artifact) validate(p *problems) {
	size, _ := units.FromHumanSize(a.MaxSize)
	p.require(a.MaxSize == "" || size > 0, "client.artifact.max_size", "%q is not a size such as \"2GB\"", a.MaxSize)
	p.require(a.MaxFiles >= 0, "client.artifact.max_files", "it cannot be negative")
	if a.Timeout != "" {
		p.duration("client.artifact.timeout", a.Timeout)
	}
}
