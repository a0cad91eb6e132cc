package config

import (
	"math"
	"strings"

	"github.com/docker/go-units"
	"github.com/hashicorp/hcl/v2"

	"caravan/alloc/artifact"
	"caravan/gc"
	"caravan/internal/ranges"
	"caravan/model"
)

// Client describes the node as a place to run tasks.
type Client struct {
	NodeClass        string `hcl:"node_class,optional"`
	NodePool         string `hcl:"node_pool,optional"`
	NetworkInterface string `hcl:"network_interface,optional"`
	// Meta may also be written as a block.
	Meta       map[string]string `hcl:"meta,optional"`
	MetaBlocks []mapBlock        `hcl:"meta,block"`
	// ChrootEnv maps the host's paths to where exec tasks see them. It too may be written as a block.
	ChrootEnv       map[string]string `hcl:"chroot_env,optional"`
	ChrootEnvBlocks []mapBlock        `hcl:"chroot_env,block"`

	// Zero leaves these to detection.
	CPUTotal      int `hcl:"cpu_total_compute,optional"`
	MemoryTotalMB int `hcl:"memory_total_mb,optional"`
	DiskTotalMB   int `hcl:"disk_total_mb,optional"`

	MaxKillTimeout Duration `hcl:"max_kill_timeout,optional"`
	MinDynamicPort uint16   `hcl:"min_dynamic_port,optional"`
	MaxDynamicPort uint16   `hcl:"max_dynamic_port,optional"`

	Reserved     *Reserved     `hcl:"reserved,block"`
	HostVolumes  []HostVolume  `hcl:"host_volume,block"`
	HostNetworks []HostNetwork `hcl:"host_network,block"`
	Artifact     *Artifact     `hcl:"artifact,block"`

	GCMaxAllocs      int      `hcl:"gc_max_allocs,optional"`
	GCMaxAge         Duration `hcl:"gc_max_age,optional"`
	GCDiskThreshold  float64  `hcl:"gc_disk_usage_threshold,optional"`
	GCInodeThreshold float64  `hcl:"gc_inode_usage_threshold,optional"`
	GCInterval       Duration `hcl:"gc_interval,optional"`
	GCParallel       int      `hcl:"gc_parallel_destroys,optional"`
}

// mapBlock is a block of any keys, which is decoded later.
type mapBlock struct {
	Body hcl.Body `hcl:",remain"`
}

// Reserved is what allocs are not given.
type Reserved struct {
	CPU      int    `hcl:"cpu,optional"`
	MemoryMB int    `hcl:"memory,optional"`
	DiskMB   int    `hcl:"disk,optional"`
	Cores    Ranges `hcl:"cores,optional"`
	Ports    Ranges `hcl:"reserved_ports,optional"`
}

// HostVolume is a folder that jobs may mount.
type HostVolume struct {
	Name     string `hcl:"name,label"`
	Path     string `hcl:"path"`
	ReadOnly bool   `hcl:"read_only,optional"`
	// Shared says that every node with a volume of this name sees the same files.
	Shared bool `hcl:"shared,optional"`
}

// HostNetwork names one of the machine's addresses, for ports to ask for.
type HostNetwork struct {
	Name      string `hcl:"name,label"`
	CIDR      string `hcl:"cidr,optional"`
	Interface string `hcl:"interface,optional"`
}

// Artifact bounds each download. What is left out keeps its default.
type Artifact struct {
	MaxSize  string   `hcl:"max_size,optional"`
	MaxFiles int      `hcl:"max_files,optional"`
	Timeout  Duration `hcl:"timeout,optional"`
}

// Limits returns the bounds.
func (a *Artifact) Limits() artifact.Limits {
	size, _ := units.FromHumanSize(a.MaxSize)
	return artifact.Limits{Bytes: max(size, 0), Files: a.MaxFiles, Timeout: a.Timeout.Value()}
}

// GC returns the settings of the garbage collector.
func (c *Client) GC() gc.Config {
	return gc.Config{
		MaxAllocs: c.GCMaxAllocs, MaxAge: c.GCMaxAge.Value(), Interval: c.GCInterval.Value(), Parallel: c.GCParallel,
		DiskThreshold: c.GCDiskThreshold, InodeThreshold: c.GCInodeThreshold,
	}
}

// Ranges is a list of numbers as written, such as "22,8000-8080".
type Ranges string

// Value returns the ranges.
func (r Ranges) Value() (value []model.PortRange) {
	list, _ := r.parse()
	for _, span := range list {
		value = append(value, model.PortRange{Min: int(span.First), Max: int(span.Last)})
	}
	return value
}

func (r Ranges) parse() (ranges.List, error) {
	items := strings.FieldsFunc(string(r), func(c rune) bool { return c == ',' }) // a stray comma is allowed
	return ranges.Parse(strings.Join(items, ","), math.MaxUint16)
}
