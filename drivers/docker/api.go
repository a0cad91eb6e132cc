package docker

import (
	"context"
	"io"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// engineAPI is the part of Docker's client that the driver uses. It is functions rather than an interface, or
// the client itself, because the linker would then keep all of the client, Swarm included.
type engineAPI struct {
	ContainerCreate       func(context.Context, *container.Config, *container.HostConfig, *network.NetworkingConfig, *ocispec.Platform, string) (container.CreateResponse, error)
	ContainerExecAttach   func(context.Context, string, container.ExecAttachOptions) (types.HijackedResponse, error)
	ContainerExecCreate   func(context.Context, string, container.ExecOptions) (container.ExecCreateResponse, error)
	ContainerExecInspect  func(context.Context, string) (container.ExecInspect, error)
	ContainerExecResize   func(context.Context, string, container.ResizeOptions) error
	ContainerInspect      func(context.Context, string) (container.InspectResponse, error)
	ContainerKill         func(context.Context, string, string) error
	ContainerList         func(context.Context, container.ListOptions) ([]container.Summary, error)
	ContainerLogs         func(context.Context, string, container.LogsOptions) (io.ReadCloser, error)
	ContainerRemove       func(context.Context, string, container.RemoveOptions) error
	ContainerStart        func(context.Context, string, container.StartOptions) error
	ContainerStatsOneShot func(context.Context, string) (container.StatsResponseReader, error)
	Events                func(context.Context, events.ListOptions) (<-chan events.Message, <-chan error)
	ImageImport           func(context.Context, image.ImportSource, string, image.ImportOptions) (io.ReadCloser, error)
	ImageInspect          func(context.Context, string, ...client.ImageInspectOption) (image.InspectResponse, error)
	ImageLoad             func(context.Context, io.Reader, ...client.ImageLoadOption) (image.LoadResponse, error)
	ImagePull             func(context.Context, string, image.PullOptions) (io.ReadCloser, error)
	ImageRemove           func(context.Context, string, image.RemoveOptions) ([]image.DeleteResponse, error)
	Info                  func(context.Context) (system.Info, error)
	NetworkInspect        func(context.Context, string, network.InspectOptions) (network.Inspect, error)
}

func bindAPI(c *client.Client) engineAPI {
	return engineAPI{
		ContainerCreate:       c.ContainerCreate,
		ContainerExecAttach:   c.ContainerExecAttach,
		ContainerExecCreate:   c.ContainerExecCreate,
		ContainerExecInspect:  c.ContainerExecInspect,
		ContainerExecResize:   c.ContainerExecResize,
		ContainerInspect:      c.ContainerInspect,
		ContainerKill:         c.ContainerKill,
		ContainerList:         c.ContainerList,
		ContainerLogs:         c.ContainerLogs,
		ContainerRemove:       c.ContainerRemove,
		ContainerStart:        c.ContainerStart,
		ContainerStatsOneShot: c.ContainerStatsOneShot,
		Events:                c.Events,
		ImageImport:           c.ImageImport,
		ImageInspect:          c.ImageInspect,
		ImageLoad:             c.ImageLoad,
		ImagePull:             c.ImagePull,
		ImageRemove:           c.ImageRemove,
		Info:                  c.Info,
		NetworkInspect:        c.NetworkInspect,
	}
}
