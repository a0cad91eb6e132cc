package data

import (
	"cmp"
	"fmt"
	"io/fs"
	"strconv"

	"caravan/model"
)

// folderSettings are the parameters of Nomad's mkdir plugin.
type folderSettings struct {
	mode     fs.FileMode
	uid, gid int
}

func parseParameters(parameters map[string]string) (settings folderSettings, err error) {
	mode, err := strconv.ParseUint(cmp.Or(parameters["mode"], "0700"), 8, 9)
	if err != nil {
		return settings, fmt.Errorf("mode %q is not an octal number up to 0777", parameters["mode"])
	}
	settings.mode = fs.FileMode(mode)
	for name, id := range map[string]*int{"uid": &settings.uid, "gid": &settings.gid} {
		if *id, err = strconv.Atoi(cmp.Or(parameters[name], "-1")); err != nil {
			return settings, fmt.Errorf("%s %q is not a number", name, parameters[name])
		}
	}
	return settings, nil
}

// makeVolumeFolder makes the folder of a new, empty copy of a volume.
func (m *Manager) makeVolumeFolder(c *model.Copy) error {
	settings, err := parseParameters(c.Volume.Parameters)
	if err != nil {
		return err
	}
	return m.Dir.MakeFiles(c.ID, settings.mode, settings.uid, settings.gid)
}

// CreateVolume makes an empty volume on this node. Asking again for the same one changes nothing.
func (m *Manager) CreateVolume(id model.DataID, name string, spec model.VolumeSpec) (*model.Copy, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if made := m.local(func(c *model.Copy) bool { return c.Data == id }); len(made) > 0 {
		return made[0], nil
	}
	c := model.Copy{
		ID: model.NewID[model.CopyID](), Data: id, Node: m.Node, Storage: model.Storage{Kind: model.NamedVolume, Name: name}, Name: name,
		Kind: model.MovableData, Volume: &spec, State: model.CopyActive, Generation: 1, Began: m.Now(), Used: m.Now(),
	}
	c.Path = m.Dir.Files(c.ID)
	if err := m.makeVolumeFolder(&c); err != nil {
		return nil, err
	}
	return &c, m.save(c)
}
