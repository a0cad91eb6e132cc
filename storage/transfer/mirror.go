package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"caravan/storage/internal/files"
)

// mirror is the receiver's tree during one round.
type mirror struct {
	root    files.File
	cursor  *files.Cursor
	syncer  *files.Syncer
	sources map[files.ID]files.ID // see Receiver

	// The entries that cannot be finished while the list is read.
	folders, regular []*pendingFile
	links            []entry
}

type pendingFile struct {
	path     string
	metadata files.Metadata
	exists   bool
}

// readList makes the folders and special files of the sender's list, and removes what is gone. That frees room before
// any contents arrive.
func (m *mirror) readList(w *wire) error {
	for {
		e, err := receive[entry](w)
		if err != nil || e.Op == opEnd {
			return err
		}
		dir, name, err := m.cursor.Parent(e.Path)
		if err != nil {
			return err
		}
		switch e.Op {
		case opPut:
			err = m.put(dir, name, e)
		case opLink:
			m.links = append(m.links, e)
		case opRemove:
			err = dir.RemoveAll(name)
		case opPrune:
			err = dir.Prune(name, e.Keep)
		default:
			err = fmt.Errorf("%s: unknown operation %d", e.Path, e.Op)
		}
		if err != nil {
			return err
		}
	}
}

func (m *mirror) put(dir files.File, name string, e entry) error {
	exists, err := m.keepOrRemove(dir, name, e)
	if err != nil {
		return err
	}
	pending := &pendingFile{e.Path, e.Metadata, exists}
	switch e.Metadata.Type {
	case files.Regular:
		m.regular = append(m.regular, pending)
		return nil
	case files.Dir:
		m.folders = append(m.folders, pending)
		if exists {
			return nil
		}
		return dir.Mkdir(name)
	default:
		return dir.MakeSpecial(name, e.Metadata)
	}
}

// keepOrRemove unlocks what has the entry's name now if it can be updated in place, and otherwise removes it.
func (m *mirror) keepOrRemove(dir files.File, name string, e entry) (kept bool, err error) {
	info, err := dir.InfoOf(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if e.Path != "." {
		if err := dir.RefuseMount(name, info); err != nil {
			return false, err
		}
	}
	if !m.canUpdate(info, e) {
		return false, dir.RemoveAll(name)
	}
	if info.HasOtherNames() {
		m.sources[info.ID] = e.Source
	}
	return true, dir.Unlock(name, info)
}

func (m *mirror) canUpdate(have files.Info, e entry) bool {
	if have.Type != e.Metadata.Type || have.Type != files.Regular && have.Type != files.Dir {
		return false
	}
	if !have.HasOtherNames() {
		return true
	}
	// Say a and b were one file, and the task has replaced b. To write the new b in place would overwrite a.
	if source, known := m.sources[have.ID]; known {
		return source == e.Source
	}
	// It is from before this transfer. Names that the sender cannot account for may be outside the tree.
	return have.Links <= e.Links
}

func (m *mirror) makeLinks() error {
	targets := files.NewCursor(m.root)
	defer targets.Close()
	for _, e := range m.links {
		targetDir, targetName, err := targets.Parent(e.LinkTo)
		if err != nil {
			return err
		}
		target, err := targetDir.InfoOf(targetName)
		if err != nil {
			return err
		}
		m.sources[target.ID] = e.Source
		dir, name, err := m.cursor.Parent(e.Path)
		if err != nil {
			return err
		}
		if err := dir.RemoveAll(name); err != nil {
			return err
		}
		if err := dir.Link(name, targetDir, targetName); err != nil {
			return err
		}
	}
	return nil
}

// finishFolders comes last, since each new entry moves the time of its folder. It works from the bottom up, since a
// folder's mode may shut us out of those below.
func (m *mirror) finishFolders(withTop bool) error {
	for _, folder := range slices.Backward(m.folders) {
		dir, err := m.cursor.OpenDir(folder.path)
		if err != nil {
			return err
		}
		if withTop || folder.path != "." {
			err = dir.Apply(folder.metadata)
		}
		if err := errors.Join(err, m.syncer.Add(dir)); err != nil {
			return err
		}
	}
	return nil
}
