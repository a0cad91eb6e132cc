package docker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/client"
)

// NodeConfig is the block plugin "docker" { config { ... } } of an agent's config. The zero value holds the
// defaults, which let no job reach the host.
type NodeConfig struct {
	// Endpoint is the engine's address, such as unix:///var/run/docker.sock.
	Endpoint string   `hcl:"endpoint,optional"`
	TLS      *NodeTLS `hcl:"tls,block"`

	// AllowPrivileged admits privileged containers, the host's namespaces, devices and security options.
	AllowPrivileged bool `hcl:"allow_privileged,optional"`
	// AllowCaps lists all the capabilities that a container may have. Nil stands for the usual ones.
	AllowCaps     []string     `hcl:"allow_caps,optional"`
	AllowRuntimes []string     `hcl:"allow_runtimes,optional"`
	Volumes       *NodeVolumes `hcl:"volumes,block"`

	Auth                *NodeAuth `hcl:"auth,block"`
	ImagePullTimeout    string    `hcl:"image_pull_timeout,optional"`
	PullActivityTimeout string    `hcl:"pull_activity_timeout,optional"`
	GC                  *NodeGC   `hcl:"gc,block"`

	ExtraLabels          []string     `hcl:"extra_labels,optional"`
	Logging              *NodeLogging `hcl:"logging,block"`
	DisableLogCollection bool         `hcl:"disable_log_collection,optional"`
	PidsLimit            int64        `hcl:"pids_limit,optional"`
	OOMScoreAdj          int          `hcl:"oom_score_adj,optional"`
	// DisableServiceDNS leaves containers with the engine's resolvers, and the firewall as it is.
	DisableServiceDNS bool `hcl:"disable_service_dns,optional"`
}

// NodeTLS names the files for an engine that is reached over TLS.
type NodeTLS struct {
	Cert string `hcl:"cert"`
	Key  string `hcl:"key"`
	CA   string `hcl:"ca"`
}

// NodeVolumes says whether jobs may mount what lies outside their alloc.
type NodeVolumes struct {
	Enabled      bool   `hcl:"enabled,optional"`
	SELinuxLabel string `hcl:"selinuxlabel,optional"`
}

// NodeAuth says where to find logins for tasks that bring none.
type NodeAuth struct {
	Config string `hcl:"config,optional"` // a file in the form of ~/.docker/config.json
	Helper string `hcl:"helper,optional"` // NAME, for the program docker-credential-NAME
}

// NodeGC says what is removed from the engine. Nil switches are on.
type NodeGC struct {
	Image      *bool       `hcl:"image,optional"`
	ImageDelay string      `hcl:"image_delay,optional"`
	Container  *bool       `hcl:"container,optional"`
	Strays     *NodeStrays `hcl:"dangling_containers,block"`
}

// NodeStrays governs containers that bear this node's label but belong to no task.
type NodeStrays struct {
	Enabled       *bool  `hcl:"enabled,optional"`
	CreationGrace string `hcl:"creation_grace,optional"`
}

// NodeLogging is the logging driver of tasks that choose none.
type NodeLogging struct {
	Type   string            `hcl:"type,optional"`
	Config map[string]string `hcl:"config,optional"`
}

// Validate reports all that is wrong with the config.
func (n NodeConfig) Validate() error {
	_, err := n.settings()
	return err
}

// settings is a NodeConfig with its defaults filled in and its text parsed.
type settings struct {
	NodeConfig
	volumes NodeVolumes
	auth    NodeAuth

	pullTimeout, pullSilence time.Duration
	imageDelay, strayGrace   time.Duration

	collectImages, collectStrays, removeContainers bool
}

func (n NodeConfig) settings() (*settings, error) {
	gc := valueOf(n.GC)
	strays := valueOf(gc.Strays)
	s := &settings{
		NodeConfig: n, volumes: valueOf(n.Volumes), auth: valueOf(n.Auth),
		collectImages: on(gc.Image), removeContainers: on(gc.Container),
		collectStrays: on(gc.Container) && on(strays.Enabled),
	}
	s.Endpoint = n.endpoint()
	if n.AllowCaps == nil {
		s.AllowCaps = strings.Fields(usualCapabilities)
	}
	if n.AllowRuntimes == nil {
		s.AllowRuntimes = []string{"runc", "nvidia"}
	}

	k := &checker{unresolved: func(string) bool { return false }}
	duration := func(name, value string, parse func(string) (time.Duration, error)) time.Duration {
		k.text(name, parses(parse), value)
		parsed, _ := parse(value)
		return parsed
	}
	s.pullTimeout = duration("image_pull_timeout", cmp.Or(n.ImagePullTimeout, "5m"), parseTimeout)
	s.pullSilence = duration("pull_activity_timeout", cmp.Or(n.PullActivityTimeout, "2m"), parseTimeout)
	s.imageDelay = duration("gc.image_delay", cmp.Or(gc.ImageDelay, "3m"), time.ParseDuration)
	s.strayGrace = duration("gc.dangling_containers.creation_grace", cmp.Or(strays.CreationGrace, "0s"), time.ParseDuration)
	k.text("endpoint", engineAddress, s.Endpoint)
	k.text("allow_caps", parses(parseCapability), n.AllowCaps...)
	k.text("volumes.selinuxlabel", oneOf("z", "Z"), s.volumes.SELinuxLabel)
	k.text("extra_labels", extraLabel, n.ExtraLabels...)
	k.require(n.PidsLimit >= 0, "pids_limit must not be negative")
	k.require(0 <= n.OOMScoreAdj && n.OOMScoreAdj <= 1000, "oom_score_adj must be from 0 to 1000")
	return s, errors.Join(k.errs...)
}

func (n NodeConfig) endpoint() string { return cmp.Or(n.Endpoint, client.DefaultDockerHost) }

func engineAddress(value string) error {
	if !strings.HasPrefix(value, "unix:///") && !strings.HasPrefix(value, "tcp://") {
		return errors.New("must be unix:///PATH or tcp://HOST:PORT")
	}
	return nil
}

func extraLabel(pattern string) error {
	if len(extraLabels([]string{pattern}, labelFacts{})) == 0 {
		return fmt.Errorf("matches none of %q", slices.Sorted(maps.Keys(labelFacts{}.byName())))
	}
	return nil
}

// consent returns the end of a sentence that says which setting of the node would allow something.
func consent(setting string) error {
	return fmt.Errorf(`is not allowed on this node: its agent's config needs %s, under plugin "docker"`, setting)
}

func on(setting *bool) bool { return setting == nil || *setting }

func valueOf[T any](block *T) (value T) {
	if block != nil {
		value = *block
	}
	return value
}
