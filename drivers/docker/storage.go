package docker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
)

const volumesConsent = "volumes { enabled = true }"

func (p *plan) setStorage() error {
	c := p.config
	p.host.ReadonlyRootfs, p.host.StorageOpt, p.host.ShmSize = c.ReadonlyRootfs, c.StorageOpt, c.ShmSize
	errs := []error{p.addAllocDirs(), p.addHostVolumes()}
	for _, entry := range c.Volumes {
		errs = append(errs, p.addVolume(entry))
	}
	for _, m := range slices.Concat(c.Mount, c.Mounts) {
		errs = append(errs, p.addMount(m))
	}
	for _, device := range c.Devices {
		errs = append(errs, p.addDevice(device))
	}
	if c.VolumeDriver != "" && !p.settings.volumes.Enabled {
		errs = append(errs, fmt.Errorf("volume_driver %w", consent(volumesConsent)))
	}
	p.host.VolumeDriver = c.VolumeDriver
	return errors.Join(errs...)
}

func (p *plan) addAllocDirs() error {
	for _, dir := range []string{"../alloc", "local", "secrets"} {
		source, err := p.hostPath(dir, true)
		if err != nil {
			return err
		}
		if err := p.bind(source, path.Base(dir), p.settings.volumes.SELinuxLabel); err != nil {
			return err
		}
	}
	return nil
}

// addHostVolumes mounts the volumes that the node's config offers, which need no further consent.
func (p *plan) addHostVolumes() error {
	propagations := map[string]string{"host-to-task": "rslave", "bidirectional": "rshared"}
	for _, m := range p.spec.Mounts {
		access := "rw"
		if m.ReadOnly {
			access = "ro"
		}
		label := cmp.Or(m.SELinuxLabel, p.settings.volumes.SELinuxLabel)
		if err := p.bind(m.HostPath, m.TaskPath, access, propagations[m.Propagation], label); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) addVolume(entry string) error {
	v, err := parseVolume(entry)
	if err == nil && (p.config.VolumeDriver == "" || filepath.IsAbs(v.source)) { // else it is a volume's name
		v.source, err = p.hostPath(v.source, true)
	}
	if err != nil {
		return fmt.Errorf("volumes: %w", err)
	}
	if !slices.Contains(v.options, "z") && !slices.Contains(v.options, "Z") {
		v.options = append(v.options, p.settings.volumes.SELinuxLabel)
	}
	return p.bind(v.source, v.target, v.options...)
}

// bind adds an entry in the engine's SOURCE:TARGET:OPTIONS form, the only one that takes SELinux labels.
func (p *plan) bind(source, target string, options ...string) error {
	if strings.Contains(source+target, ":") {
		return fmt.Errorf("cannot mount %s at %s: Docker takes no colon in either path", source, target)
	}
	entry := source + ":" + path.Join("/", target)
	options = slices.DeleteFunc(options, func(option string) bool { return option == "" })
	if len(options) > 0 {
		entry += ":" + strings.Join(options, ",")
	}
	p.host.Binds = append(p.host.Binds, entry)
	return nil
}

func (p *plan) addMount(m Mount) (err error) {
	to := mount.Mount{Type: m.kind(), Source: m.Source, Target: path.Join("/", m.Target), ReadOnly: m.ReadOnly}
	switch {
	case to.Type == mount.TypeBind:
		to.Source, err = p.hostPath(m.Source, false)
		if err != nil {
			return fmt.Errorf("mount: %w", err)
		}
	case to.Type == mount.TypeVolume && !p.settings.volumes.Enabled:
		// A volume outlives the alloc, may be another program's, and its driver can bind any host path.
		return fmt.Errorf("mount of volume %q %w", m.Source, consent(volumesConsent))
	}
	if o := m.BindOptions; o != nil {
		to.BindOptions = &mount.BindOptions{Propagation: mount.Propagation(o.Propagation)}
	}
	if o := m.TmpfsOptions; o != nil {
		to.TmpfsOptions = &mount.TmpfsOptions{SizeBytes: o.Size, Mode: fs.FileMode(o.Mode)}
	}
	if o := m.VolumeOptions; o != nil {
		to.VolumeOptions = &mount.VolumeOptions{NoCopy: o.NoCopy, Labels: o.Labels, DriverConfig: (*mount.Driver)(o.DriverConfig)}
	}
	p.host.Mounts = append(p.host.Mounts, to)
	return nil
}

func (p *plan) addDevice(device Device) error {
	if !p.settings.volumes.Enabled && !p.settings.AllowPrivileged {
		return fmt.Errorf("device %s %w", device.HostPath, consent(volumesConsent+" or allow_privileged = true"))
	}
	p.host.Devices = append(p.host.Devices, container.DeviceMapping{
		PathOnHost:        device.HostPath,
		PathInContainer:   cmp.Or(device.ContainerPath, device.HostPath),
		CgroupPermissions: cmp.Or(device.CgroupPermissions, "rwm"),
	})
	return nil
}
