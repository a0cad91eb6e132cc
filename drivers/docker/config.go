package docker

import (
	"encoding/json"

	"caravan/drivers"
)

// Config is a task's config block, under the names that Nomad's Docker driver uses.
type Config struct {
	Image            string        `json:"image"`
	ImagePullTimeout string        `json:"image_pull_timeout"`
	ForcePull        bool          `json:"force_pull"`
	Load             string        `json:"load"`
	Auth             *RegistryAuth `json:"auth"`
	AuthSoftFail     bool          `json:"auth_soft_fail"`

	Command      string            `json:"command"`
	Args         []string          `json:"args"`
	Entrypoint   []string          `json:"entrypoint"`
	WorkDir      string            `json:"work_dir"`
	Init         bool              `json:"init"`
	Interactive  bool              `json:"interactive"`
	TTY          bool              `json:"tty"`
	Labels       map[string]string `json:"labels"`
	Logging      *Logging          `json:"logging"`
	Healthchecks Healthchecks      `json:"healthchecks"`
	Runtime      string            `json:"runtime"`

	NetworkMode          string         `json:"network_mode"`
	NetworkAliases       []string       `json:"network_aliases"`
	Hostname             string         `json:"hostname"`
	MACAddress           string         `json:"mac_address"`
	IPv4Address          string         `json:"ipv4_address"`
	IPv6Address          string         `json:"ipv6_address"`
	AdvertiseIPv6Address bool           `json:"advertise_ipv6_address"`
	Ports                []string       `json:"ports"`
	PortMap              map[string]int `json:"port_map"`
	DNSServers           []string       `json:"dns_servers"`
	DNSSearchDomains     []string       `json:"dns_search_domains"`
	DNSOptions           []string       `json:"dns_options"`
	ExtraHosts           []string       `json:"extra_hosts"`

	Volumes        []string          `json:"volumes"`
	VolumeDriver   string            `json:"volume_driver"`
	Mount          []Mount           `json:"mount"`
	Mounts         []Mount           `json:"mounts"`
	Devices        []Device          `json:"devices"`
	ReadonlyRootfs bool              `json:"readonly_rootfs"`
	StorageOpt     map[string]string `json:"storage_opt"`
	ShmSize        int64             `json:"shm_size"`

	Privileged  bool              `json:"privileged"`
	CapAdd      []string          `json:"cap_add"`
	CapDrop     []string          `json:"cap_drop"`
	SecurityOpt []string          `json:"security_opt"`
	GroupAdd    []string          `json:"group_add"`
	PIDMode     string            `json:"pid_mode"`
	IPCMode     string            `json:"ipc_mode"`
	UTSMode     string            `json:"uts_mode"`
	UsernsMode  string            `json:"userns_mode"`
	Cgroupns    string            `json:"cgroupns"`
	Sysctl      map[string]string `json:"sysctl"`

	Ulimit          map[string]string `json:"ulimit"`
	MemoryHardLimit int64             `json:"memory_hard_limit"`
	CPUHardLimit    bool              `json:"cpu_hard_limit"`
	CPUCFSPeriod    int64             `json:"cpu_cfs_period"`
	CPUSetCPUs      string            `json:"cpuset_cpus"`
	PidsLimit       int64             `json:"pids_limit"`
	OOMScoreAdj     int               `json:"oom_score_adj"`

	// These two are known only so that they can be refused or warned of by name.
	Isolation               string `json:"isolation"`
	ContainerExistsAttempts *int   `json:"container_exists_attempts"`
}

// RegistryAuth is a login to the registry of a task's image.
type RegistryAuth struct {
	Username      string `json:"username"`
	Password      string `json:"password"`
	Email         string `json:"email"`
	ServerAddress string `json:"server_address"`
}

// Logging chooses the engine's logging driver. Type and Driver are two names for one setting.
type Logging struct {
	Type   string            `json:"type"`
	Driver string            `json:"driver"`
	Config map[string]string `json:"config"`
}

// Healthchecks governs the HEALTHCHECK of a task's image.
type Healthchecks struct {
	Disable bool `json:"disable"`
}

// Mount is a volume, a host path or a tmpfs in a container.
type Mount struct {
	Type          string         `json:"type"`
	Source        string         `json:"source"`
	Target        string         `json:"target"`
	ReadOnly      bool           `json:"readonly"`
	BindOptions   *BindOptions   `json:"bind_options"`
	VolumeOptions *VolumeOptions `json:"volume_options"`
	TmpfsOptions  *TmpfsOptions  `json:"tmpfs_options"`
}

// BindOptions are for mounts of type bind.
type BindOptions struct {
	Propagation string `json:"propagation"`
}

// VolumeOptions are for mounts of type volume.
type VolumeOptions struct {
	NoCopy       bool              `json:"no_copy"`
	Labels       map[string]string `json:"labels"`
	DriverConfig *VolumeDriver     `json:"driver_config"`
}

// VolumeDriver says what makes a volume that does not exist yet.
type VolumeDriver struct {
	Name    string            `json:"name"`
	Options map[string]string `json:"options"`
}

// TmpfsOptions are for mounts of type tmpfs.
type TmpfsOptions struct {
	Size int64  `json:"size"`
	Mode uint32 `json:"mode"`
}

// Device is a device of the host in a container.
type Device struct {
	HostPath          string `json:"host_path"`
	ContainerPath     string `json:"container_path"`
	CgroupPermissions string `json:"cgroup_permissions"`
}

// CheckConfig judges a task's config block when its job is submitted. Settings that still hold a ${...}
// reference, and those that need a node's consent, are judged when the task starts.
func CheckConfig(config json.RawMessage) (warnings []string, err error) {
	var c Config
	if err := drivers.DecodeUnresolvedConfig(config, &c); err != nil {
		return nil, err
	}
	return c.warnings(), c.check(drivers.HasReference)
}

// parseConfig reads the config of a task that is about to start.
func parseConfig(config json.RawMessage) (*Config, error) {
	var c Config
	if err := drivers.DecodeConfig(config, &c); err != nil {
		return nil, err
	}
	return &c, c.check(func(string) bool { return false })
}

func (c *Config) warnings() []string {
	var warnings []string
	if c.ContainerExistsAttempts != nil {
		warnings = append(warnings, "config.container_exists_attempts has no effect: a leftover container is always replaced")
	}
	if c.CPUCFSPeriod != 0 && !c.CPUHardLimit {
		warnings = append(warnings, "config.cpu_cfs_period has no effect without cpu_hard_limit")
	}
	if valueOf(c.Auth).Email != "" {
		warnings = append(warnings, "config.auth.email has no effect: registries do not ask for it")
	}
	if c.Load != "" && c.Auth != nil {
		warnings = append(warnings, "config.auth has no effect with load")
	}
	return warnings
}
