package gc

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/bubble"
	"caravan/internal/rig"
	"caravan/model"
)

// unmountAtEnd takes the mounts below the folder along.
func unmountAtEnd(t *testing.T, dir string) {
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

func smallTmpfs(t *testing.T) string {
	rig.NeedRoot(t)
	dir := t.TempDir()
	if err := unix.Mount("none", dir, "tmpfs", 0, "size=16m,nr_inodes=2000"); err != nil {
		rig.Missing(t, "leave to mount a tmpfs")
	}
	unmountAtEnd(t, dir)
	return dir
}

func smallExt4(t *testing.T) string {
	rig.NeedRoot(t)
	image, dir := t.TempDir()+"/image", t.TempDir()
	must(t, exec.Command(rig.NeedProgram(t, "mkfs.ext4"), "-q", "-N", "2000", "-m", "0", image, "18M").Run())
	if exec.Command("mount", "-o", "loop", image, dir).Run() != nil {
		rig.Missing(t, "a loop device")
	}
	unmountAtEnd(t, dir)
	return dir
}

func TestFullFilesystem(t *testing.T) {
	fillers := map[string]func(dir string){
		"bytes": func(dir string) { _ = os.WriteFile(dir+"/filler", make([]byte, 20<<20), 0o600) },
		"inodes": func(dir string) {
			for i := 0; os.WriteFile(dir+"/filler"+strconv.Itoa(i), nil, 0o600) == nil; i++ {
				continue
			}
		},
	}
	for kind, mount := range map[string]func(*testing.T) string{"tmpfs": smallTmpfs, "ext4": smallExt4} {
		for short, fill := range fillers {
			t.Run(kind+" without "+short, func(t *testing.T) {
				dir := mount(t)
				bubble.Test(t, func(t *testing.T) {
					n := newNode(t, dir, DefaultConfig(), HostDisk(dir))
					n.add("done", Ended, model.CauseFinished, 1)
					n.add("failed", Ended, model.CauseTaskFailed, 1)
					n.add("hog", Ended, model.CauseTaskFailed, 1<<20)
					for i := range 50 {
						write(t, n.folder("hog")+"/"+strconv.Itoa(i), 0)
					}
					n.add("live", Live, "", 1)
					n.add("sticky", HoldsData, model.CauseDrained, 1<<20)
					fill(dir) // before there is a trash folder
					n.start()
					n.expect(time.Second, "failed live sticky")
					_, err := n.Collect(t.Context(), Request{})
					must(t, err)
					n.expect(0, "live sticky")
				})
			})
		}
	}
}

func TestCollectingStopsOnceThereIsRoom(t *testing.T) {
	dir := smallTmpfs(t)
	bubble.Test(t, func(t *testing.T) {
		n := newNode(t, dir, DefaultConfig(), HostDisk(dir))
		for _, id := range []model.AllocID{"a", "b", "c", "d", "e", "f", "g"} {
			n.add(id, Ended, model.CauseFinished, 2<<20)
		}
		n.start()
		n.expect(time.Hour, "b c d e f g")
	})
}

func TestMountsAreNeverCrossed(t *testing.T) {
	dir := smallTmpfs(t)
	bubble.Test(t, func(t *testing.T) {
		n := newNode(t, dir, DefaultConfig(), roomy)
		n.add("a", Ended, model.CauseFinished, 1)
		write(t, dir+"/volume/precious", 1)
		must(t, os.Mkdir(n.folder("a")+"/mounted", 0o755))
		// A bind mount from the same filesystem has the same device number as its surroundings.
		must(t, unix.Mount(dir+"/volume", n.folder("a")+"/mounted", "", unix.MS_BIND, ""))
		n.start()

		_, err := n.Collect(t.Context(), Request{})
		if err == nil || !strings.Contains(err.Error(), "something is mounted") || len(n.Status().Problems) != 1 {
			t.Errorf("got %v, and the status %+v", err, n.Status())
		}
		if !exists(dir+"/volume/precious") || exists(dir+"/trash/a/alloc") {
			t.Error("want the volume whole, and the rest gone")
		}
		must(t, unix.Unmount(dir+"/trash/a/mounted", 0))
		n.expect(DefaultConfig().Interval, "")
		if problems := n.Status().Problems; len(problems) > 0 {
			t.Errorf("still has %v", problems)
		}
	})
}
