package archive

import (
	"archive/tar"
	"bufio"
	"context"
	"fmt"
	"io"
	"os"

	"caravan/storage/internal/files"
)

const bufferSize = 256 << 10

// Export writes the tree to w as a PAX tar, with owners, modes, times, links and extended attributes. Holes are written
// as zeros, which Import turns back into holes. Sockets are left out.
//
// Nothing may write to the tree meanwhile: a file that is seen to change is an error. After an error the tar lacks its
// end marker, so that Import will not take it for a whole one.
func Export(ctx context.Context, w io.Writer, tree Tree) error {
	root, err := files.OpenRoot(tree.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	out := bufio.NewWriterSize(w, bufferSize)
	e := exporter{tar.NewWriter(out), map[files.ID]string{}, make([]byte, bufferSize)}
	visit := func(it files.Item) error {
		if it.Name == "." && !tree.Whole() {
			return nil
		}
		err := e.add(ctx, it)
		if files.Vanished(err) {
			return errChanged(it.Path())
		}
		return err
	}
	if err := tree.Walk(ctx, root, files.Visitor{Visit: visit, Vanished: errChanged}); err != nil {
		return err
	}
	if err := e.tar.Close(); err != nil {
		return err
	}
	return out.Flush()
}

func errChanged(path string) error {
	return fmt.Errorf("%s changed while it was exported; stop or pause what writes to it", path)
}

type exporter struct {
	tar        *tar.Writer
	firstNames map[files.ID]string // of the files that have several
	buf        []byte
}

func (e exporter) add(ctx context.Context, it files.Item) error {
	metadata, err := it.Metadata()
	if err != nil {
		return err
	}
	header := headerOf(it.Path(), metadata)
	if first, isLaterName := e.firstNames[it.Info.ID]; isLaterName {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
	} else if it.Info.HasOtherNames() {
		e.firstNames[it.Info.ID] = header.Name
	}
	if err := e.tar.WriteHeader(header); err != nil {
		return fmt.Errorf("export %s: %w", it.Path(), err)
	}
	if header.Size == 0 {
		return nil
	}

	file, _, err := it.Parent.OpenRegular(it.Name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	copied, err := io.CopyBuffer(e.tar, contextReader{ctx, io.LimitReader(file, header.Size)}, e.buf)
	if err != nil {
		return err
	}
	after, err := file.Info()
	if err == nil && (copied != header.Size || after.ID != it.Info.ID || after.Ctime != it.Info.Ctime) {
		return errChanged(it.Path())
	}
	return err
}
