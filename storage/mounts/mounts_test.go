package mounts_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"caravan/storage/mounts"
)

func TestWhatHoldsData(t *testing.T) {
	dir := t.TempDir()
	socket, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	if err := os.Symlink("/proc/self", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string][2]bool{
		dir: {true, true}, dir + "/not/yet": {false, true}, "/etc": {true, true},
		dir + "/s": {true, false}, dir + "/link": {true, false}, "/dev/null": {true, false}, "/etc/passwd": {true, false},
	} {
		if found, err := mounts.Inspect(path); err != nil || [2]bool{found.Exists, found.HoldsData} != want {
			t.Errorf("%s: %+v, %v", path, found, err)
		}
	}
}

func TestAMissingPathIsOnTheFilesystemOfItsParent(t *testing.T) {
	dir := t.TempDir()
	parent, _ := mounts.Inspect(dir)
	missing, _ := mounts.Inspect(dir + "/a/b")
	other, _ := mounts.Inspect("/proc")
	if parent.Filesystem != missing.Filesystem || other.Filesystem != "proc mounted at /proc" {
		t.Fatalf("%q, %q and %q", parent.Filesystem, missing.Filesystem, other.Filesystem)
	}
}

func TestNetworkFilesystems(t *testing.T) {
	for name, want := range map[string]bool{"nfs4 mounted at /nas": true, "fuse.glusterfs mounted at /g": true, "xfs mounted at /nfs": false, "": false} {
		if mounts.IsNetwork(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}
