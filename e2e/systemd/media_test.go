package systemd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"caravan/internal/rig"
)

// build makes what every machine finds in /media: the job files, and two releases. old/ and new/ each hold the
// bare binary and the .deb.
const build = `
	cp testdata/* ../../examples/web.nomad.hcl "$1"
	for release in old:1.0.0 new:1.1.0; do
		dist=$1/${release%:*}
		DIST=$dist VERSION=${release#*:} ../../packaging/build "$2"
		mv "$dist"/agent-linux-* "$dist/agent"
		rm "$dist"/*.rpm
	done`

// media is built once for all tests, by the first that can run.
var media func() (string, error)

func TestMain(m *testing.M) {
	dir := filepath.Join(os.TempDir(), fmt.Sprint("caravan-media-", os.Getpid()))
	defer os.RemoveAll(dir)
	media = sync.OnceValues(func() (string, error) {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return "", err
		}
		return dir, onHost(build, dir, runtime.GOARCH)
	})
	m.Run()
}

func onHost(script string, args ...string) error {
	if output, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

func needMedia(t *testing.T) string {
	t.Helper()
	rig.NeedRoot(t)
	rig.NeedProgram(t, "debootstrap")
	dir, err := media()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
