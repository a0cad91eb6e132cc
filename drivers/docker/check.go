package docker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/go-units"
)

// checker gathers what is wrong with a config.
type checker struct {
	unresolved func(setting string) bool
	errs       []error
}

// text applies a rule to each value of a setting that is given and can be judged yet.
func (k *checker) text(name string, rule func(string) error, values ...string) {
	for _, value := range values {
		if value == "" || k.unresolved(value) {
			continue
		}
		if err := rule(value); err != nil {
			k.errs = append(k.errs, fmt.Errorf("config.%s: %q: %w", name, value, err))
		}
	}
}

func (k *checker) require(ok bool, complaint string) {
	if !ok {
		k.errs = append(k.errs, errors.New("config."+complaint))
	}
}

func (c *Config) check(unresolved func(setting string) bool) error {
	k := &checker{unresolved: unresolved}
	k.require(c.Image != "", "image is required")
	k.require(c.Isolation == "", "isolation is for Windows, and is not supported")
	k.text("image", parses(parseImage), c.Image)
	k.text("image_pull_timeout", parses(parseTimeout), c.ImagePullTimeout)
	k.text("work_dir", absolute, c.WorkDir)
	k.text("cap_add", parses(parseCapability), c.CapAdd...)
	k.text("cap_drop", parses(parseCapability), c.CapDrop...)
	k.text("uts_mode", oneOf("host"), c.UTSMode)
	k.text("userns_mode", oneOf("host"), c.UsernsMode)
	k.text("cgroupns", oneOf("host", "private"), c.Cgroupns)
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		k.require(!strings.HasPrefix(key, labelPrefix), "labels: "+key+" is reserved, like all that start with "+labelPrefix)
	}
	c.checkNetwork(k)
	c.checkStorage(k)
	c.checkLimits(k)
	return errors.Join(k.errs...)
}

func (c *Config) checkNetwork(k *checker) {
	k.text("mac_address", parses(net.ParseMAC), c.MACAddress)
	k.text("ipv4_address", parses(netip.ParseAddr), c.IPv4Address)
	k.text("ipv6_address", parses(netip.ParseAddr), c.IPv6Address)
	k.text("dns_servers", parses(netip.ParseAddr), c.DNSServers...)
	k.text("extra_hosts", extraHost, c.ExtraHosts...)
	for _, label := range slices.Sorted(maps.Keys(c.PortMap)) {
		k.require(0 <= c.PortMap[label] && c.PortMap[label] <= 65535, "port_map."+label+" must be a port number")
	}
}

func (c *Config) checkStorage(k *checker) {
	k.text("volumes", parses(parseVolume), c.Volumes...)
	for _, m := range slices.Concat(c.Mount, c.Mounts) {
		k.text("mount.type", oneOf("bind", "volume", "tmpfs"), m.Type)
		k.require(m.Target != "", "mount.target is required")
		k.require(m.kind() != mount.TypeBind || m.Source != "", "mount.source is required for type bind")
		k.require(m.kind() != mount.TypeTmpfs || m.Source == "", "mount.source must be left out for type tmpfs")
		if m.BindOptions != nil {
			k.text("mount.bind_options.propagation", oneOf(mount.Propagations...), m.BindOptions.Propagation)
		}
	}
	for _, d := range c.Devices {
		k.require(d.HostPath != "", "devices.host_path is required")
		k.text("devices.cgroup_permissions", devicePermissions, d.CgroupPermissions)
	}
}

func (c *Config) checkLimits(k *checker) {
	k.require(c.ShmSize >= 0, "shm_size must not be negative")
	k.require(c.PidsLimit >= 0, "pids_limit must not be negative")
	k.require(0 <= c.MemoryHardLimit && c.MemoryHardLimit < 1<<40, "memory_hard_limit must be a number of megabytes")
	k.require(0 <= c.OOMScoreAdj && c.OOMScoreAdj <= 1000, "oom_score_adj must be from 0 to 1000")
	k.require(c.CPUCFSPeriod == 0 || 1000 <= c.CPUCFSPeriod && c.CPUCFSPeriod <= 1_000_000,
		"cpu_cfs_period must be from 1000 to 1000000 microseconds")
	for _, name := range slices.Sorted(maps.Keys(c.Ulimit)) {
		k.text("ulimit", parses(units.ParseUlimit), name+"="+c.Ulimit[name])
	}
}

func (m Mount) kind() mount.Type { return cmp.Or(mount.Type(m.Type), mount.TypeVolume) }

func parses[T any](parse func(string) (T, error)) func(string) error {
	return func(value string) error {
		_, err := parse(value)
		return err
	}
}

func oneOf[S ~string](choices ...S) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, S(value)) {
			return fmt.Errorf("must be one of %q", choices)
		}
		return nil
	}
}

func absolute(value string) error {
	if !path.IsAbs(value) {
		return errors.New("must be an absolute path")
	}
	return nil
}

func extraHost(value string) error {
	name, address, _ := strings.Cut(value, ":")
	if _, err := netip.ParseAddr(address); name == "" || err != nil && address != hostGateway {
		return errors.New("must be NAME:ADDRESS")
	}
	return nil
}

func devicePermissions(value string) error {
	if strings.Trim(value, "rwm") != "" {
		return errors.New("must be made of the letters r, w and m")
	}
	return nil
}

func parseTimeout(value string) (time.Duration, error) {
	timeout, err := time.ParseDuration(value)
	if err != nil || timeout <= 0 {
		return 0, errors.New(`must be a duration above zero, such as "5m"`)
	}
	return timeout, nil
}

// parseImage returns an image's full name, with the tag "latest" if it has neither tag nor digest.
func parseImage(value string) (reference.Named, error) {
	return reference.ParseDockerRef(strings.TrimPrefix(value, "https://"))
}

// hostGateway stands for the host's address on the default bridge in extra_hosts.
const hostGateway = "host-gateway"

// volume is an entry of the volumes setting.
type volume struct {
	source, target string
	options        []string
}

func parseVolume(value string) (volume, error) {
	parts := strings.Split(value, ":")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
		return volume{}, errors.New("must be SOURCE:TARGET or SOURCE:TARGET:OPTIONS")
	}
	v := volume{source: parts[0], target: parts[1]}
	if len(parts) == 3 {
		v.options = strings.Split(parts[2], ",")
	}
	return v, nil
}
