package artifact

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const umask = 0o022

// unpack fills the tree from a download. It does that itself, since go-getter turns each link into a plain file.
func (f *fetch) unpack(ctx context.Context, download string) error {
	packed, err := os.Open(download)
	if err != nil {
		return err
	}
	defer packed.Close()
	// A decompressor takes no context, but it soon stops once it has nothing to read.
	defer context.AfterFunc(ctx, func() { packed.Close() })()
	if err := os.Mkdir(f.tree(), 0o755); err != nil {
		return err
	}
	tree, err := os.OpenRoot(f.tree())
	if err != nil {
		return err
	}
	defer tree.Close()
	err = (&unpacker{fetch: f, root: tree}).unpack(packed)
	if err == nil || errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return finalf("unpack it as %s: %w", f.source.format, err)
}

// unpacker writes the entries of one archive. All go through an os.Root, so that none can be put elsewhere by way of
// a link that came before it. Where the links themselves lead is checked once all are there.
type unpacker struct {
	*fetch
	root *os.Root
	// These count what has been written.
	entries int
	bytes   int64
}

// entry is a folder, file or link in an archive.
type entry struct {
	name     string
	mode     fs.FileMode
	modified time.Time
	content  io.Reader
	// link is where a symbolic link leads or, for a plain file, the earlier entry that it is a hard link to.
	link string
}

func (u *unpacker) unpack(packed *os.File) error {
	if u.source.format == "zip" {
		return u.unzip(packed)
	}
	content, err := decompress(u.source.format, bufio.NewReader(packed))
	switch {
	case err != nil:
		return err
	case holdsMany(u.source.format):
		return u.untar(content)
	default:
		return u.add(entry{name: u.source.name, mode: 0o666, content: content})
	}
}

func (u *unpacker) untar(content io.Reader) error {
	archive := tar.NewReader(content)
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && u.entries == 0:
			return errors.New("it is empty")
		case errors.Is(err, io.EOF):
			// The checksum of the compression comes after the end of the tar, and is all that shows a flipped bit.
			return checkRest(content)
		case err == nil && header.Typeflag != tar.TypeXGlobalHeader:
			err = u.add(entry{header.Name, header.FileInfo().Mode(), header.ModTime, archive, header.Linkname})
		}
		if err != nil {
			return err
		}
	}
}

// checkRest reads the padding that follows a tar. As tar does, it lets pass whatever else is appended.
func checkRest(content io.Reader) error {
	const longestPadding = 1 << 20
	if _, err := io.Copy(io.Discard, io.LimitReader(content, longestPadding)); !errors.Is(err, gzip.ErrHeader) {
		return err
	}
	return nil
}

func (u *unpacker) unzip(packed *os.File) error {
	info, err := packed.Stat()
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(packed, info.Size())
	if err != nil {
		return err
	}
	for _, file := range archive.File {
		if err := u.addZipped(file); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) addZipped(file *zip.File) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	var link []byte
	if file.Mode().Type() == fs.ModeSymlink {
		link, err = io.ReadAll(io.LimitReader(content, unix.PathMax))
		if err != nil {
			return err
		}
	}
	return u.add(entry{file.Name, file.Mode(), file.Modified, content, string(link)})
}

func (u *unpacker) add(e entry) error {
	u.entries++
	if u.entries > u.limits.Files+1 { // one may be the top folder itself
		return u.tooMany()
	}
	name := filepath.Join(".", e.name) // as in tar, an absolute name starts at the top
	if !filepath.IsLocal(name) {
		return fmt.Errorf("the entry %s leads out of the artifact", e.name)
	}
	perm := e.mode.Perm() &^ umask
	if e.mode.IsDir() {
		return errors.Join(u.root.MkdirAll(name, 0o755), u.root.Chmod(name, perm|0o700))
	}
	// Of two entries with one name the later stays. It must not be written through the earlier, which may be a link.
	if err := errors.Join(u.root.MkdirAll(filepath.Dir(name), 0o755), removeIfThere(u.root, name)); err != nil {
		return err
	}
	switch {
	case e.mode.Type() == fs.ModeSymlink:
		return u.root.Symlink(e.link, name)
	case !e.mode.IsRegular():
		return fmt.Errorf("the entry %s is a device, pipe or socket", e.name)
	case e.link == "":
		return u.addFile(name, perm, e)
	}
	if err := u.root.Link(filepath.Join(".", e.link), name); err != nil {
		return fmt.Errorf("the hard link %s does not lead to a file in the artifact: %w", e.name, err)
	}
	return nil
}

func (u *unpacker) addFile(name string, perm fs.FileMode, e entry) error {
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(u.copy(file, e.content), file.Chmod(perm), file.Close()); err != nil || e.modified.Unix() <= 0 {
		return err
	}
	return u.root.Chtimes(name, e.modified, e.modified)
}

// copy holds all that is unpacked to the limit of size, whatever the archive says about itself.
func (u *unpacker) copy(to io.Writer, content io.Reader) error {
	written, err := io.Copy(to, io.LimitReader(content, u.limits.Bytes-u.bytes+1))
	u.bytes += written
	if u.bytes > u.limits.Bytes {
		return u.tooLarge()
	}
	return err
}

func removeIfThere(root *os.Root, name string) error {
	if err := root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
