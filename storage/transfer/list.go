package transfer

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"caravan/storage/internal/files"
)

// node is what the sender remembers of a name that the receiver holds.
type node struct {
	stamp    stamp            // zero if the file must be listed in the next round
	linkTo   string           // the file's first name, if this is a later one
	children map[string]*node // nil unless it is a folder
	seen     bool             // by the walk; cleared when that leaves the node's folder
}

// listedFile is a regular file whose contents are to be compared.
type listedFile struct {
	path  string
	stamp stamp // when it was listed
	node  *node
}

// openFolder is a folder that the walk is in.
type openFolder struct {
	entry  entry
	node   *node
	isNew  bool // The sender does not know what the receiver has in it.
	listed bool
}

// firstName is where the walk first met a file that has several names.
type firstName struct {
	path   string
	listed bool
}

// lister takes the first step of a round: it lists what differs between the tree and the sender's nodes.
type lister struct {
	wire          *wire
	top           *node
	stats         *Stats
	settledBefore time.Time // Files with a later ctime get no stamp.

	folders    []openFolder
	firstNames map[files.ID]firstName
	keepsCtime map[uint64]bool // by device
	regular    []listedFile
}

func newLister(w *wire, top *node, stats *Stats) *lister {
	return &lister{wire: w, top: top, stats: stats, firstNames: map[files.ID]firstName{}, keepsCtime: map[uint64]bool{}}
}

func (l *lister) run(ctx context.Context, tree Tree, root files.File) error {
	vanished := func(string) error {
		l.stats.Changed++
		return nil
	}
	if err := tree.Walk(ctx, root, files.Visitor{Visit: l.visit, Leave: l.leave, Vanished: vanished}); err != nil {
		return err
	}
	if !l.top.seen {
		return &fs.PathError{Op: "read", Path: tree.Root, Err: fs.ErrNotExist}
	}
	l.top.seen = false
	if err := l.wire.send(entry{Op: opEnd}); err != nil {
		return err
	}
	return l.wire.out.Flush()
}

func (l *lister) visit(it files.Item) error {
	n := l.nodeOf(it)
	var err error
	if it.Info.Type == files.Dir {
		err = l.visitFolder(it, n)
	} else {
		err = l.visitFile(it, n)
	}
	n.seen = err == nil
	if !files.Vanished(err) {
		return err
	}
	// The node stays unseen, so the receiver will be told to remove the name.
	l.stats.Changed++
	if it.Info.Type == files.Dir {
		return fs.SkipDir
	}
	return nil
}

func (l *lister) nodeOf(it files.Item) *node {
	if len(l.folders) == 0 {
		return l.top
	}
	siblings := l.folders[len(l.folders)-1].node.children
	n := siblings[it.Name]
	if n == nil {
		n = &node{}
		siblings[it.Name] = n
	}
	return n
}

func (l *lister) visitFolder(it files.Item, n *node) error {
	// Its metadata is read now, while the name is known to be good, though it may never be needed.
	metadata, err := it.Metadata()
	if err != nil {
		return err
	}
	settled, err := l.stampIfSettled(it)
	if err != nil {
		return err
	}
	folder := openFolder{entry: entry{Op: opPut, Path: it.Path(), Metadata: metadata}, node: n, isNew: n.children == nil}
	if folder.isNew {
		*n = node{children: map[string]*node{}}
	}
	l.folders = append(l.folders, folder)
	if n.stamp == stampOf(it.Info) {
		return nil
	}
	n.stamp = settled
	return l.listFolders()
}

func (l *lister) visitFile(it files.Item, n *node) error {
	first, isLaterName := l.firstNames[it.Info.ID]
	// The receiver may make a listed file anew, so its other names are listed with it.
	changed := n.stamp != stampOf(it.Info) || n.linkTo != first.path || first.listed
	if changed {
		if err := l.listFile(it, n, first.path); err != nil {
			return err
		}
	}
	if !isLaterName && it.Info.HasOtherNames() {
		l.firstNames[it.Info.ID] = firstName{it.Path(), changed}
	}
	return nil
}

func (l *lister) listFile(it files.Item, n *node, linkTo string) error {
	settled, err := l.stampIfSettled(it)
	if err != nil {
		return err
	}
	*n = node{stamp: settled, linkTo: linkTo}
	e := entry{Op: opLink, Path: it.Path(), Source: it.Info.ID, Links: it.Info.Links, LinkTo: linkTo}
	if linkTo != "" {
		return l.list(e)
	}
	e.Op = opPut
	e.Metadata, err = it.Metadata()
	if err != nil {
		return err
	}
	if it.Info.Type == files.Regular {
		l.regular = append(l.regular, listedFile{e.Path, stampOf(it.Info), n})
	}
	return l.list(e)
}

// stampIfSettled returns the zero stamp if a later change might leave the item's stamp as it is.
func (l *lister) stampIfSettled(it files.Item) (stamp, error) {
	device := it.Info.ID.Device
	if _, known := l.keepsCtime[device]; !known {
		filesystem, err := it.Filesystem()
		if err != nil {
			return stamp{}, err
		}
		l.keepsCtime[device] = keepsCtime(filesystem)
	}
	if l.keepsCtime[device] && time.Unix(it.Info.Ctime.Sec, it.Info.Ctime.Nsec).Before(l.settledBefore) {
		return stampOf(it.Info), nil
	}
	return stamp{}, nil
}

// leave tells the receiver of the names that the folder no longer has.
func (l *lister) leave(files.Item) error {
	folder := l.folders[len(l.folders)-1]
	defer func() { l.folders = l.folders[:len(l.folders)-1] }()
	children := folder.node.children
	for name, child := range children {
		if child.seen {
			child.seen = false
			continue
		}
		delete(children, name)
		if err := l.list(entry{Op: opRemove, Path: path.Join(folder.entry.Path, name)}); err != nil {
			return err
		}
	}
	if !folder.isNew {
		return nil
	}
	return l.list(entry{Op: opPrune, Path: folder.entry.Path, Keep: slices.Collect(maps.Keys(children))})
}

func (l *lister) list(e entry) error {
	if err := l.listFolders(); err != nil {
		return err
	}
	return l.wire.send(e)
}

// listFolders lists the folders that lead to a change, even those that are unchanged themselves. The receiver has to
// unlock them, and afterwards to restore their modes and times and to sync them.
func (l *lister) listFolders() error {
	for i := range l.folders {
		folder := &l.folders[i]
		if folder.listed {
			continue
		}
		folder.listed = true
		if err := l.wire.send(folder.entry); err != nil {
			return err
		}
	}
	return nil
}
