package allocdir

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/internal/rig"
	"caravan/model"
)

func newAncestor(t *testing.T, tree *Tree) Dir {
	d := newDir(t, tree)
	d.put(t, "alloc/data/db/rows", "rows")
	d.put(t, "alloc/data/\xff", "a name that is not text")
	d.put(t, "web/local/run", "#!/bin/sh")
	d.put(t, "web/secrets/key", "secret")
	d.put(t, "web/tmp/scrap", "scrap")
	must(t, errors.Join(os.Chmod(d.at("web/local/run"), 0o751), os.Symlink("/etc/hosts", d.at("web/local/link"))))
	return d
}

func TestHandingDataOn(t *testing.T) {
	for name, handOn := range map[string]func(from, to Dir) error{
		"on one node": func(from, to Dir) error {
			return errors.Join(to.TakeOver(from, plainTasks()), to.TakeOver(from, plainTasks()))
		},
		"to another": func(from, to Dir) error {
			var stream bytes.Buffer
			return errors.Join(unix.Mkfifo(from.at("web/local/fifo"), 0o600), from.Export(&stream, plainTasks()), to.Import(&stream, plainTasks()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree := NewTree(t.TempDir())
			from, to := newAncestor(t, tree), newDir(t, tree)
			want := from.modes(t, ".")
			delete(want, "web/secrets/key")
			delete(want, "web/tmp/scrap")
			must(t, handOn(from, to))
			equal(t, "files", to.modes(t, "."), want)
			equal(t, "data", read(t, to, "alloc/data/db/rows"), "rows")
		})
	}
}

func TestOwnersTravelWithTheData(t *testing.T) {
	rig.NeedRoot(t)
	tree := NewTree(t.TempDir())
	from, to := newAncestor(t, tree), newDir(t, tree)
	names := []string{"alloc/data/db", "web/local/run", "web/local/link"}
	for _, name := range names {
		must(t, os.Lchown(from.at(name), 1001, 1002))
	}
	var stream bytes.Buffer
	must(t, errors.Join(from.Export(&stream, plainTasks()), to.Import(&stream, plainTasks())))
	for _, name := range names {
		var stat unix.Stat_t
		must(t, unix.Lstat(to.at(name), &stat))
		equal(t, "the owner of "+name, []uint32{stat.Uid, stat.Gid}, []uint32{1001, 1002})
	}
}

func TestCutStreamLeavesNothing(t *testing.T) {
	tree := NewTree(t.TempDir())
	var stream bytes.Buffer
	must(t, newAncestor(t, tree).Export(&stream, plainTasks()))
	to := newDir(t, tree)
	want := to.modes(t, ".")
	const trailer = 1024
	for size := 0; size < stream.Len()-trailer; size += 256 {
		if to.Import(bytes.NewReader(stream.Bytes()[:size]), plainTasks()) == nil {
			t.Errorf("the first %d bytes pass for the whole", size)
		}
		equal(t, "files", to.modes(t, "."), want)
	}
}

func TestDataOfOtherTasksAndBehindLinksStays(t *testing.T) {
	tree := NewTree(t.TempDir())
	from, to := newAncestor(t, tree), tree.Dir("renamed")
	must(t, errors.Join(os.RemoveAll(from.at("alloc/data")), os.Symlink("../web/secrets", from.at("alloc/data"))))
	tasks := []*model.Task{{Name: "other"}}
	_, err := to.Make(tasks)
	want := to.modes(t, ".")
	var stream bytes.Buffer
	must(t, errors.Join(err, from.Export(&stream, plainTasks()), to.Import(&stream, tasks), to.TakeOver(from, tasks)))
	equal(t, "files", to.modes(t, "."), want)
}
