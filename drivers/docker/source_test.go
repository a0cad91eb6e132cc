package docker

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"caravan/drivers"
	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
)

func TestATaskMountsNoOthersSecrets(t *testing.T) {
	alloc := t.TempDir()
	for _, dir := range []string{"alloc/secrets", "main/local", "main/secrets", "other/local", "other/secrets"} {
		must(t, os.MkdirAll(filepath.Join(alloc, dir), 0o755))
	}
	for name, target := range map[string]string{"up": "../..", "own": "..", "theirs": "../../other/local", "shared": "../../alloc"} {
		must(t, os.Symlink(target, filepath.Join(alloc, "main/local", name)))
	}
	plan := func(source string) error {
		config, err := parseConfig(scriptConfig("", block{"volumes": []string{source + ":/x"}}))
		must(t, err)
		settings, err := NodeConfig{}.settings()
		must(t, err)
		_, err = (&Driver{settings: settings}).plan(drivers.TaskSpec{ID: drivers.TaskID{Alloc: "a1", Name: "main"}, AllocDir: alloc}, config, nil)
		return err
	}
	for _, source := range []string{
		"..", alloc, ".", "../.caravan", "../other", "../other/secrets", "../other/secrets/key", "local/up", "local/own", "local/theirs",
	} {
		contains(t, fmt.Sprint(source, plan(source)), "is not allowed on this node")
	}
	for _, source := range []string{"secrets/keys", "new", "../new", "../alloc", "../alloc/secrets", "../other/local", "local/shared"} {
		must(t, plan(source))
	}
}

// siteTask returns a task that reads a file through a mount of its folder, and through one of the file itself.
func siteTask(n *node) (task *drivertest.Task, site string) {
	task = n.task("cat /site/page /page", block{
		"volumes": []string{"../alloc/site:/site"},
		"mount":   block{"type": "bind", "source": "../alloc/site/page", "target": "/page"},
	})
	site = filepath.Join(task.Spec.AllocDir, "alloc/site")
	must(n.tb, os.MkdirAll(site, 0o755))
	must(n.tb, os.WriteFile(filepath.Join(site, "page"), []byte("checked\n"), 0o644))
	return task, site
}

func TestASourceThatIsSwappedForALinkIsNotFollowed(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "page"), []byte("the host's\n"), 0o644))
	sites := make(chan string, 1)
	n := newNodeBehindProxy(t, func(r *http.Response) error {
		if !strings.HasSuffix(r.Request.URL.Path, "/containers/create") {
			return nil
		}
		site := <-sites
		if err := os.Rename(site, site+".old"); err != nil {
			return err
		}
		return os.Symlink(outside, site)
	})
	task, site := siteTask(n)
	sites <- site
	must(t, n.engine.DoWithMounts(func() error {
		_, err := n.Driver.Start(drivertest.Context(t), task.Spec, func(string) {})
		return err
	}))
	task.Wait()
	drivertest.Equal(t, "output", task.Output(logs.Stdout), "checked\nchecked\n")
	mounts, err := n.engine.Command("cat", "/proc/self/mountinfo").Output()
	must(t, err)
	drivertest.Equal(t, "mounts are left", strings.Contains(string(mounts), n.dir), false)
}

func TestAnEngineThatDoesNotSeeThePinsFindsTheSources(t *testing.T) {
	n := newNode(t, NodeConfig{})
	task, _ := siteTask(n)
	drivertest.Equal(t, "output", printed(t, task), "checked\nchecked\n")

	archive, _, err := n.engine.Client.CopyFromContainer(t.Context(), containerName(task.Spec.ID), "/site/page")
	must(t, err)
	defer archive.Close()
	copied, err := io.ReadAll(archive)
	must(t, err)
	contains(t, string(copied), "checked")
}

func TestPinsLeaveMountsInsideASourceAlone(t *testing.T) {
	dir := t.TempDir()
	inner := filepath.Join(dir, "source/inner")
	must(t, shared.Get(t).DoWithMounts(func() error {
		// Under systemd, as here, an unmount spreads to all copies of a mount.
		for _, path := range []string{dir, inner} {
			if err := os.MkdirAll(path, 0o700); err != nil {
				return err
			}
			if err := unix.Mount("tmpfs", path, "tmpfs", 0, ""); err != nil {
				return err
			}
			if err := unix.Mount("", path, "", unix.MS_SHARED, ""); err != nil {
				return err
			}
		}
		defer unix.Unmount(dir, unix.MNT_DETACH) //nolint:errcheck // It goes with the namespace at the latest.
		p := pinsIn(dir)
		p.add(filepath.Dir(inner))
		if err := p.hold(); err != nil {
			return err
		}
		p.release()
		return unix.Unmount(inner, 0)
	}))
}
