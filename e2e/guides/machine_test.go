package guides_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

// site is a network of fresh Debian machines with systemd, for the guides that install or restart an agent.
type site struct {
	t     *testing.T
	lan   *rig.LAN
	media string
}

// packMedia puts the agent $2 into the folder $1, and the other programs with their libraries.
const packMedia = `
	cd "$1"
	cp "$2" agent
	shift 2
	mkdir bin lib
	for program; do
		ln -L "$program" bin || cp "$program" bin
		for library in $(ldd "$program" | awk '/=>/ { print $3 }'); do cp "$library" lib; done
	done`

// newSite makes a network whose machines have some programs of this one.
func newSite(t *testing.T, programs ...string) *site {
	t.Helper()
	rig.Slow(t)
	media := t.TempDir()
	s := &site{t: t, lan: rig.NewLAN(t), media: media}
	pack := exec.Command("sh", "-ec", packMedia, "sh", media, harness.Binary(t))
	for _, program := range programs {
		pack.Args = append(pack.Args, rig.NeedProgram(t, program))
	}
	if output, err := pack.CombinedOutput(); err != nil {
		t.Fatalf("packing %v: %v\n%s", programs, err, output)
	}
	return s
}

// boot starts the next machine, and opens root's terminal in a folder that holds the agent's binary.
func (s *site) boot() (*rig.Machine, *terminal) {
	s.t.Helper()
	m := s.lan.BootWithControllers(s.media)
	m.Run(`cp -rs /media/bin /usr/local; cp -rn /media/lib/. /usr/lib/*-linux-gnu*/; ln /media/agent /root`)
	return m, newTerminal(s.t, m.Name, "/root", m.Try)
}

// terminalOn opens a terminal on a node of the harness, in which `agent` is aimed at that node.
func terminalOn(t *testing.T, n *harness.Node) *terminal {
	t.Helper()
	bin := t.TempDir()
	harness.Must(t, os.Symlink(harness.Binary(t), filepath.Join(bin, "agent")))
	return newTerminal(t, n.Name, t.TempDir(), func(script string) (string, error) {
		shell := exec.Command("sh", "-ec", script)
		shell.Env = n.Command().Env
		shell.Env = append(shell.Env, "PATH="+bin+":"+os.Getenv("PATH"))
		result := n.Exec(shell)
		if result.Code != 0 {
			return result.Stdout + result.Stderr, fmt.Errorf("exit status %d", result.Code)
		}
		return result.Stdout, nil
	})
}

func examples(t *testing.T) string { return filepath.Join(harness.Root(t), "examples") }
