package database_test

import (
	"errors"
	"fmt"
	"net/netip"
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

// entrypoint does what the official image's does. Before initdb it calls the address that is filled in.
const entrypoint = `#!/bin/sh -e
export PGDATA=/var/lib/postgresql/data
chown postgres $PGDATA
chmod 700 $PGDATA
if [ ! -s $PGDATA/PG_VERSION ]; then
	nc %s %d < /dev/null
	echo "$POSTGRES_PASSWORD" > /tmp/password
	su postgres -c "exec %s/initdb --locale=C --auth=scram-sha-256 --pwfile=/tmp/password"
	echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf
fi
exec su postgres -c "exec %[3]s/postgres -h '*' -k /tmp"
`

// packImage packs Debian's PostgreSQL in the folder $2, with its libraries and busybox, into the tar $1.
const packImage = `
	root=$(mktemp -d)
	trap 'rm -r "$root"' EXIT
	chmod 755 "$root"
	mkdir -p "$root/bin" "$root/etc" "$root/var/lib/postgresql/data"
	mkdir -m 1777 "$root/tmp"
	modules="$2/lib/plpgsql.so $2/lib/dict_snowball.so"
	libraries=$(ldd "$2/bin/postgres" "$2/bin/initdb" $modules | grep -o '/[^ ]* (' | tr -d '(' | sort -u)
	cp -rL --parents "$2/bin/postgres" "$2/bin/initdb" $modules $libraries "/usr/share/postgresql/${2##*/}" /usr/share/zoneinfo/UTC "$root"
	cp "$(command -v busybox)" "$root/bin/busybox"
	for applet in sh chown chmod nc su; do ln -s busybox "$root/bin/$applet"; done
	printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/:/bin/sh\n' > "$root/etc/passwd"
	printf 'root:x:0:\npostgres:x:999:\n' > "$root/etc/group"
	install -m 755 "$3" "$root/entrypoint"
	tar -C "$root" -cf "$1" .`

// postgresFolder returns where Debian's PostgreSQL is installed.
func postgresFolder(t *testing.T) string {
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		rig.Missing(t, "Debian's postgresql")
	}
	return filepath.Dir(filepath.Dir(servers[0]))
}

// buildImage returns the path of the stand-in's files, as a tar.
func buildImage(t *testing.T, c *harness.Cluster, postgres string, witness netip.AddrPort) string {
	t.Helper()
	path, script := filepath.Join(c.Dir, "image.tar"), c.Write("entrypoint", fmt.Sprintf(entrypoint, witness.Addr(), witness.Port(), postgres+"/bin"))
	if output, err := exec.Command("sh", "-ec", packImage, "sh", path, postgres, script).CombinedOutput(); err != nil {
		t.Fatalf("packing the image: %v\n%s", err, output)
	}
	return path
}

// machine is a node with a Docker engine of its own, which loses its power with it.
type machine struct {
	*harness.Node

	t      *testing.T
	dir    string // the engine's
	cgroup string
	docker *client.Client
}

func newMachine(t *testing.T, c *harness.Cluster, n *harness.Node, imageTar string) *machine {
	t.Helper()
	m := &machine{Node: n, t: t, dir: filepath.Join(c.Dir, n.Name+"-docker"), cgroup: filepath.Base(c.Dir) + "-" + n.Name}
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

func (m *machine) startEngine() {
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

func (m *machine) powerOn() {
	m.t.Helper()
	harness.Must(m.t, m.Host.Boot())
	m.startEngine()
	m.Start()
}

// databases counts the containers of the image that run on the machine, whatever any agent says.
func (m *machine) databases() int {
	m.t.Helper()
	running, err := m.docker.ContainerList(m.t.Context(), container.ListOptions{Filters: filters.NewArgs(filters.Arg("ancestor", imageName))})
	harness.Must(m.t, err)
	return len(running)
}
