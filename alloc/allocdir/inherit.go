package allocdir

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// endMark is the last entry of an export. Without it, a stream cut between two files would look complete.
const endMark = "end"

// heirlooms returns the folders that an alloc hands on to its successor.
func heirlooms(tasks []*model.Task) []string {
	folders := []string{dataDir}
	for _, task := range tasks {
		folders = append(folders, task.Name+"/"+Local)
	}
	return folders
}

// TakeOver moves alloc/data and the tasks' local folders here from an alloc that has ended on this node. If it
// was cut short, calling it again moves the rest.
func (d Dir) TakeOver(previous Dir, tasks []*model.Task) error {
	return d.within(func(to *os.Root) error {
		return previous.within(func(from *os.Root) error {
			for _, folder := range heirlooms(tasks) {
				if err := move(from, to, folder); err != nil {
					return fmt.Errorf("moving %s: %w", folder, err)
				}
			}
			return nil
		})
	})
}

// move puts a folder in the place of an empty one, whose owner and mode it takes.
func move(from, to *os.Root, folder string) error {
	if info, err := from.Lstat(folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil
	}
	empty, err := to.Lstat(folder)
	if err != nil {
		return err
	}
	parent, name := path.Split(folder)
	source, err := from.Open(parent)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.Open(parent)
	if err != nil {
		return err
	}
	defer target.Close()
	if err := unix.Renameat(int(source.Fd()), name, int(target.Fd()), name); err != nil {
		return err
	}
	header, err := tar.FileInfoHeader(empty, "")
	if err != nil {
		return err
	}
	return describe(to, folder, header)
}

// Export writes alloc/data and the tasks' local folders as a stream for Import. The alloc must have ended.
// Only folders, regular files and symbolic links are kept.
func (d Dir) Export(w io.Writer, tasks []*model.Task) error {
	archive := tar.NewWriter(w)
	return d.within(func(root *os.Root) error {
		for _, folder := range heirlooms(tasks) {
			if info, err := root.Lstat(folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
				continue
			}
			if err := pack(archive, root, folder); err != nil {
				return err
			}
		}
		return errors.Join(archive.WriteHeader(&tar.Header{Name: endMark, Typeflag: tar.TypeReg}), archive.Close())
	})
}

// pack adds a file, or a folder with all that is in it. Unlike fs.WalkDir, it takes names that are not UTF-8.
func pack(archive *tar.Writer, root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return err
	}
	var target string
	if info.Mode().Type() == fs.ModeSymlink {
		if target, err = root.Readlink(name); err != nil {
			return err
		}
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name, header.Format = name, tar.FormatGNU
	if err := archive.WriteHeader(header); err != nil || target != "" {
		return err
	}
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if !info.IsDir() {
		_, err = io.Copy(archive, file)
		return err
	}
	names, err := file.Readdirnames(-1)
	for _, inner := range names {
		if err := pack(archive, root, name+"/"+inner); err != nil {
			return err
		}
	}
	return err
}

// Import replaces alloc/data and the tasks' local folders by those of a stream that Export wrote. If it fails,
// they are left empty.
func (d Dir) Import(r io.Reader, tasks []*model.Task) error {
	folders := heirlooms(tasks)
	return d.within(func(root *os.Root) error {
		if err := empty(root, folders); err != nil {
			return err
		}
		if err := unpack(tar.NewReader(r), root, folders); err != nil {
			return errors.Join(err, empty(root, folders))
		}
		return nil
	})
}

func empty(root *os.Root, folders []string) error {
	for _, folder := range folders {
		entries, err := fs.ReadDir(root.FS(), folder)
		for _, e := range entries {
			err = errors.Join(err, root.RemoveAll(folder+"/"+e.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func unpack(archive *tar.Reader, root *os.Root, folders []string) error {
	// A folder gets its mode once it has been filled, since the mode may forbid that.
	var made []*tar.Header
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("the data ended early")
		case err != nil:
			return err
		case header.Name == endMark:
			for _, folder := range slices.Backward(made) {
				err = errors.Join(err, describe(root, folder.Name, folder))
			}
			return err
		}
		header.Name = path.Clean(header.Name)
		if !slices.ContainsFunc(folders, func(f string) bool { return strings.HasPrefix(header.Name, f+"/") }) {
			continue // one of the folders themselves, or that of a task which the group no longer has
		}
		if err := unpackOne(archive, root, header); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			made = append(made, header)
		}
	}
}

func unpackOne(content io.Reader, root *os.Root, header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(header.Name, 0o700)
	case tar.TypeSymlink:
		if err := root.Symlink(header.Linkname, header.Name); err != nil {
			return err
		}
		return describe(root, header.Name, header)
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), describe(root, header.Name, header))
}

// describe gives a file the mode and time of a header and, where the agent is root, its owner. A link has only that.
func describe(root *os.Root, name string, header *tar.Header) error {
	if os.Geteuid() == 0 {
		if err := root.Lchown(name, header.Uid, header.Gid); err != nil {
			return err
		}
	}
	if header.Typeflag == tar.TypeSymlink {
		return nil
	}
	return errors.Join(root.Chmod(name, header.FileInfo().Mode()), root.Chtimes(name, header.ModTime, header.ModTime))
}
