package archive

import (
	"archive/tar"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"caravan/storage/internal/files"
)

// holeSize is the shortest run of zeros that becomes a hole. It is the block of most filesystems.
const holeSize = 4096

// Import unpacks a tar, plain or compressed with gzip, into dir, which must be empty or missing. When it succeeds all
// is on disk. After an error dir holds a part of the tar, and is the caller's to remove.
//
// Owners are taken by number. If the tar has a member "./", dir gets its owner and mode. Of two members with one name
// the later wins. A member that would be written outside dir, or through a symbolic link, is an error. So is a tar
// that is cut short or has a damaged header; damage to a file's contents shows only with gzip, since a plain tar has
// no checksum for those.
//
// If ctx ends, Import returns once a Read of r that is under way has.
func Import(ctx context.Context, r io.Reader, dir string) error {
	root, err := files.CreateRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	names, err := root.Names()
	if err != nil {
		return err
	}
	if len(names) > 0 {
		return fmt.Errorf("%s is not empty", dir)
	}
	im := importer{
		cursor: files.NewCursor(root), linkTargets: files.NewCursor(root), syncer: files.NewSyncer(root),
		folders: map[string]files.Metadata{}, buf: make([]byte, bufferSize),
	}
	defer im.cursor.Close()
	defer im.linkTargets.Close()
	defer im.syncer.Close()

	if err := im.unpack(ctx, r); err != nil {
		return explain(err)
	}
	if err := im.finishFolders(); err != nil {
		return err
	}
	return im.syncer.Sync()
}

// explain says what the terse errors of the tar and gzip packages mean.
func explain(err error) error {
	_, badGzip := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: %w", errTruncated, err)
	case errors.Is(err, tar.ErrHeader):
		return fmt.Errorf("the input is not a tar, or is damaged: %w", err)
	case badGzip, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader):
		return fmt.Errorf("the compressed tar is damaged: %w", err)
	default:
		return err
	}
}

type importer struct {
	cursor, linkTargets *files.Cursor
	syncer              *files.Syncer
	folders             map[string]files.Metadata // applied last, since a folder may be read-only
	buf                 []byte
}

func (im *importer) unpack(ctx context.Context, r io.Reader) error {
	plain, err := decompress(r)
	if err != nil {
		return err
	}
	plain = contextReader{ctx, plain}
	members := tar.NewReader(endlessReader{plain})
	place := "at the start"
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return checkPadding(plain, im.buf)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
		// The holes of a sparse member are read without reading r, so the context is needed here too.
		if err := im.add(header, contextReader{ctx, members}); err != nil {
			return fmt.Errorf("member %.200q: %w", header.Name, err)
		}
		place = fmt.Sprintf("after member %.200q", header.Name)
	}
}

func (im *importer) add(header *tar.Header, contents io.Reader) error {
	const typeVolumeLabel = 'V'
	if header.Typeflag == tar.TypeXGlobalHeader || header.Typeflag == typeVolumeLabel {
		return nil // These describe the tar, and no file.
	}
	target, err := memberPath(header.Name)
	if err != nil {
		return err
	}
	if header.Typeflag == tar.TypeLink {
		return im.addLink(target, header.Linkname)
	}
	metadata, err := metadataOf(header)
	if err != nil {
		return err
	}
	if metadata.Type == files.Dir {
		return im.addFolder(target, metadata)
	}
	dir, name, err := im.makeRoom(target)
	if err != nil {
		return err
	}
	if metadata.Type != files.Regular {
		return dir.MakeSpecial(name, metadata)
	}
	file, err := dir.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(im.fill(file, metadata, contents), im.syncer.Add(file))
}

func (im *importer) addLink(target, linkName string) error {
	old, err := memberPath(linkName)
	if err != nil {
		return fmt.Errorf("it is a hard link, and %w", err)
	}
	oldDir, oldName, err := im.linkTargets.Parent(old)
	if err == nil {
		_, err = oldDir.InfoOf(oldName)
	}
	if files.Vanished(err) {
		return fmt.Errorf("it is a hard link to %q, which is not an earlier member of the tar", linkName)
	}
	if err != nil || old == target { // GNU tar links a file to itself if it is told to add it twice.
		return err
	}
	dir, name, err := im.makeRoom(target)
	if err != nil {
		return err
	}
	return dir.Link(name, oldDir, oldName)
}

func (im *importer) addFolder(target string, metadata files.Metadata) error {
	if !im.isFolder(target) {
		dir, name, err := im.makeRoom(target)
		if err != nil {
			return err
		}
		if err := dir.Mkdir(name); err != nil {
			return err
		}
	}
	im.folders[target] = metadata
	return nil
}

func (im *importer) isFolder(target string) bool {
	_, made := im.folders[target]
	return made || target == "."
}

// makeRoom makes the folders that lead to target, and removes an earlier member with its name.
func (im *importer) makeRoom(target string) (dir files.File, name string, err error) {
	if im.isFolder(target) {
		return dir, "", errors.New("a folder has the same name")
	}
	if err := files.CheckPath(target); err != nil {
		return dir, "", err
	}
	if err := im.makeMissingFolder(path.Dir(target)); err != nil {
		return dir, "", err
	}
	dir, name, err = im.cursor.Parent(target)
	if err != nil {
		return dir, "", err
	}
	return dir, name, dir.RemoveAll(name)
}

// makeMissingFolder makes a folder that the tar uses without having listed it, as `tar c a/b` does with a.
func (im *importer) makeMissingFolder(folder string) error {
	if im.isFolder(folder) {
		return nil
	}
	if err := im.makeMissingFolder(path.Dir(folder)); err != nil {
		return err
	}
	dir, name, err := im.cursor.Parent(folder)
	if err != nil {
		return err
	}
	err = dir.Mkdir(name)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%q is a link or a file, not a folder; a tar may not write through a link, which could lead outside", folder)
	}
	if err != nil {
		return err
	}
	info, err := dir.InfoOf(name)
	im.folders[folder] = files.Metadata{Type: files.Dir, Mode: 0o755, UID: info.UID, GID: info.GID, Mtime: info.Mtime}
	return err
}

func (im *importer) fill(file files.File, metadata files.Metadata, contents io.Reader) error {
	// This comes first so that a sparse member too long for the filesystem is refused before its zeros are read.
	if err := file.Resize(metadata.Size); err != nil {
		return err
	}
	for offset := int64(0); offset < metadata.Size; offset += bufferSize {
		data := im.buf[:min(bufferSize, metadata.Size-offset)]
		if _, err := io.ReadFull(contents, data); err != nil {
			return err
		}
		if err := writeExceptZeros(file, data, offset); err != nil {
			return err
		}
	}
	return file.Apply(metadata)
}

func writeExceptZeros(file files.File, data []byte, offset int64) error {
	start := 0 // of the data that is not yet written
	for block := 0; block < len(data); block += holeSize {
		end := min(block+holeSize, len(data))
		if !allZeros(data[block:end]) {
			continue
		}
		if _, err := file.WriteAt(data[start:block], offset+int64(start)); err != nil {
			return err
		}
		start = end
	}
	_, err := file.WriteAt(data[start:], offset+int64(start))
	return err
}

// finishFolders works from the bottom up, since a folder's mode may shut us out of those below.
func (im *importer) finishFolders() error {
	below := slices.DeleteFunc(slices.Sorted(maps.Keys(im.folders)), func(folder string) bool { return folder == "." })
	for _, folder := range slices.Backward(slices.Insert(below, 0, ".")) {
		dir, err := im.cursor.OpenDir(folder)
		if err != nil {
			return err
		}
		if metadata, listed := im.folders[folder]; listed {
			err = dir.Apply(metadata)
		}
		if err := errors.Join(err, im.syncer.Add(dir)); err != nil {
			return err
		}
	}
	return nil
}
