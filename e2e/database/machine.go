// Package database runs a real PostgreSQL in Docker, on machines that each have an engine of their own.
package database

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"

	"caravan/e2e/harness"
	"caravan/internal/lab"
	"caravan/internal/rig"
)

// imageName is the image that the example names. It is never pulled: each engine is given a stand-in.
const imageName = "postgres:17"

// entrypoint does what the official image's does. Before initdb it runs the command that is filled in.
const entrypoint = `#!/bin/sh -e
export PGDATA=/var/lib/postgresql/data
chown postgres $PGDATA
chmod 700 $PGDATA
if [ ! -s $PGDATA/PG_VERSION ]; then
	%s
	echo "$POSTGRES_PASSWORD" > /tmp/password
	su postgres -c "exec %s/initdb --locale=C --auth-local=trust --auth-host=scram-sha-256 --pwfile=/tmp/password"
	echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf
fi
exec su postgres -c "exec %[2]s/postgres -h '*'"
`

// packImage packs Debian's PostgreSQL in the folder $2, with its libraries and busybox, into the tar $1.
const packImage = `
	root=$(mktemp -d)
	trap 'rm -r "$root"' EXIT
	chmod 755 "$root"
	mkdir -p "$root/bin" "$root/etc" "$root/var/lib/postgresql/data"
	mkdir -p "$root/var/run"
	mkdir -m 1777 "$root/tmp" "$root/var/run/postgresql"
	programs=$(for name in postgres initdb psql pg_dump pg_dumpall; do echo "$2/bin/$name"; done)
	modules="$2/lib/plpgsql.so $2/lib/dict_snowball.so"
	libraries=$(ldd $programs $modules | grep -o '/[^ ]* (' | tr -d '(' | sort -u)
	cp -rL --parents $programs $modules $libraries "/usr/share/postgresql/${2##*/}" /usr/share/zoneinfo/UTC "$root"
	cp "$(command -v busybox)" "$root/bin/busybox"
	for applet in sh chown chmod nc su; do ln -s busybox "$root/bin/$applet"; done
	ln -s $programs "$root/bin"
	printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/:/bin/sh\n' > "$root/etc/passwd"
	printf 'root:x:0:\npostgres:x:999:\n' > "$root/etc/group"
	install -m 755 "$3" "$root/entrypoint"
	tar -C "$root" -cf "$1" .`

// PostgresFolder returns where Debian's PostgreSQL is installed.
func PostgresFolder(t *testing.T) string {
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		rig.Missing(t, "Debian's postgresql")
	}
	return filepath.Dir(filepath.Dir(servers[0]))
}

// Start gives each host of a cluster an engine with the stand-in image, and starts the agents. A container runs the shell
// command beforeInitdb whenever it finds no database.
func Start(t *testing.T, c *harness.Cluster, beforeInitdb string) (machines []*Machine) {
	t.Helper()
	for _, program := range []string{"dockerd", "busybox"} {
		rig.NeedProgram(t, program)
	}
	imageTar := buildImage(t, c, beforeInitdb)
	for _, n := range c.Nodes {
		machines = append(machines, newMachine(t, c, n, imageTar))
	}
	c.Start()
	harness.Until(t, "Docker on every node", func() error { return everyNodeHasDocker(c.Nodes[0]) })
	return machines
}

func everyNodeHasDocker(n *harness.Node) error {
	nodes, _, err := n.API().Nodes().List(nil)
	for _, node := range nodes {
		if docker := node.Drivers["docker"]; docker == nil || !docker.Healthy {
			return fmt.Errorf("%s has none", node.Name)
		}
	}
	return err
}

// buildImage returns the path of the stand-in's files, as a tar.
func buildImage(t *testing.T, c *harness.Cluster, beforeInitdb string) string {
	t.Helper()
	postgres := PostgresFolder(t)
	path, script := filepath.Join(c.Dir, "image.tar"), c.Write("entrypoint", fmt.Sprintf(entrypoint, beforeInitdb, postgres+"/bin"))
	if output, err := exec.Command("sh", "-ec", packImage, "sh", path, postgres, script).CombinedOutput(); err != nil {
		t.Fatalf("packing the image: %v\n%s", err, output)
	}
	return path
}

// Machine is a node with a Docker engine of its own, which loses its power with it.
type Machine struct {
	*harness.Node

	t      *testing.T
	dir    string // the engine's
	cgroup string
	docker *client.Client
}

func newMachine(t *testing.T, c *harness.Cluster, n *harness.Node, imageTar string) *Machine {
	t.Helper()
	m := &Machine{Node: n, t: t, dir: filepath.Join(c.Dir, n.Name+"-docker"), cgroup: filepath.Base(c.Dir) + "-" + n.Name}
	endpoint := "unix://" + filepath.Join(m.dir, "docker.sock")
	n.Config = fmt.Sprintf("plugin \"docker\" {\n  config { endpoint = %q }\n}", endpoint)
	var err error
	m.docker, err = client.NewClientWithOpts(client.WithHost(endpoint), client.WithAPIVersionNegotiation())
	harness.Must(t, errors.Join(err, os.Mkdir(m.dir, 0o711), os.WriteFile(filepath.Join(m.dir, "daemon.json"), []byte("{}"), 0o600)))
	t.Cleanup(func() { harness.Must(t, errors.Join(m.docker.Close(), n.Host.PowerOff(), lab.RemoveCgroups(m.cgroup))) })
	m.startEngine()

	files, err := os.Open(imageTar)
	harness.Must(t, err)
	defer files.Close()
	answer, err := m.docker.ImageImport(t.Context(), image.ImportSource{Source: files, SourceName: "-"}, imageName,
		image.ImportOptions{Changes: []string{`CMD ["/entrypoint"]`}})
	harness.Must(t, err)
	defer answer.Close()
	harness.Must(t, jsonmessage.DisplayJSONMessagesStream(answer, t.Output(), 0, false, nil))
	return m
}

func (m *Machine) startEngine() {
	m.t.Helper()
	harness.Must(m.t, m.Host.Shell(`for dir in /run /etc/docker; do [ ! -d $dir ] || mount -t tmpfs none $dir; done`))
	engine := exec.Command("sh", "-c", `exec dockerd --host "$2" --config-file "$1/daemon.json" --data-root "$1/data" `+
		`--exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "$3" >> "$1/log" 2>&1`, "sh", m.dir, m.docker.DaemonHost(), m.cgroup)
	harness.Must(m.t, m.Host.Start(engine))
	go func() { _ = engine.Wait() }() // it ends with its host
	harness.Until(m.t, "the engine of "+m.Name, func() error {
		if _, err := m.docker.Ping(m.t.Context()); err != nil {
			log, _ := os.ReadFile(filepath.Join(m.dir, "log"))
			return fmt.Errorf("%w\n%s", err, log)
		}
		return nil
	})
}

// PowerOn boots the machine, and starts its engine and its agent.
func (m *Machine) PowerOn() {
	m.t.Helper()
	harness.Must(m.t, m.Host.Boot())
	m.startEngine()
	m.Start()
}

// Databases counts the containers of the image that run on the machine, whatever any agent says.
func (m *Machine) Databases() int {
	m.t.Helper()
	running, err := m.docker.ContainerList(m.t.Context(), container.ListOptions{Filters: filters.NewArgs(filters.Arg("ancestor", imageName))})
	harness.Must(m.t, err)
	return len(running)
}
