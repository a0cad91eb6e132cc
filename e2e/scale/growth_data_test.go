package scale

import (
	"archive/tar"
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

func dataFeatures() []feature {
	return []feature{
		{"volumes", 50, 2, manyVolumes},
		{"volume-files", 2000, 2, func(t *trial) { t.carry(t.size, 1000) }},
		{"volume-bytes", 30_000_000, 2, func(t *trial) { t.carry(1, t.size) }},
		{"sticky-disks", 20, 2, manyStickyDisks},
	}
}

func usesVolume(job, volume string) string {
	return harness.Job{ID: job, Group: fmt.Sprintf("volume \"v\" {\ntype = \"host\"\nsource = %q\n}", volume)}.String()
}

// createVolume makes a volume on the last node, so that requests are relayed.
func (t *trial) createVolume(name string) error {
	cmd := t.node.Command("volume", "create", "-node", t.cluster.Nodes[len(t.cluster.Nodes)-1].Name, "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf("type = \"host\"\nname = %q", name))
	return t.node.Exec(cmd).Err()
}

// fillVolume makes the volume "rows", and imports files of a size into it. It returns the path of their tar.
func (t *trial) fillVolume(files, size int) string {
	file, err := os.Create(filepath.Join(t.cluster.Dir, "rows.tar"))
	harness.Must(t.b, err)
	buffered, random := bufio.NewWriterSize(file, 1<<20), rand.NewChaCha8([32]byte{})
	packed := tar.NewWriter(buffered)
	for i := range files {
		header := &tar.Header{Name: fmt.Sprintf("%d/%d", i/100, i), Mode: 0o644, Size: int64(size), Uid: os.Getuid(), Gid: os.Getgid()}
		harness.Must(t.b, packed.WriteHeader(header))
		_, err := io.CopyN(packed, random, header.Size)
		harness.Must(t.b, err)
	}
	harness.Must(t.b, cmp.Or(packed.Close(), buffered.Flush(), file.Sync(), file.Close()))
	t.once("create-cli", func() error { return t.createVolume("rows") })
	t.once("import-cli", t.command("volume", "import", "rows", file.Name()))
	return file.Name()
}

// carry takes a volume of some files through all that can be done with it.
func (t *trial) carry(files, size int) {
	packed := t.fillVolume(files, size)
	t.once("export-cli", t.command("volume", "export", "rows", packed))
	copies, err := harness.JSON[[]wire.Data](t.node, "volume", "status", "-short")
	harness.Must(t.b, err)
	t.once("export-api", t.read(wire.Path(wire.TarPath, string(copies[0].ID))))
	t.repeat("status-cli", t.command("volume", "status"))
	t.once("start-cli", func() error { return t.node.TryJob("run", usesVolume("db", "rows")).Err() })
	t.once("move-cli", t.command("job", "move", "-node", t.node.Name, "db"))
	t.node.Run("job", "stop", "db")
	harness.Until(t.b, "the volume to be free", func() error {
		copies, err := harness.JSON[[]wire.Data](t.node, "volume", "status", "-short", "-node", t.node.Name)
		return cmp.Or(err, harness.Contains(fmt.Sprint(copies), "not in use"))
	})
	t.once("delete-cli", t.command("volume", "delete", "-yes", "rows"))
}

// manyVolumes gives each of many jobs a volume.
func manyVolumes(t *trial) {
	name, home := func(i int) string { return fmt.Sprint("rows-", i) }, t.cluster.Nodes[1].ID()
	ids := make([]string, t.size)
	t.each("create-api", func(i int) error {
		made, _, err := t.api.HostVolumes().Create(&nomad.HostVolumeCreateRequest{Volume: &nomad.HostVolume{Name: name(i), NodeID: home}}, nil)
		if err == nil {
			ids[i] = made.Volume.ID
		}
		return err
	})
	t.each("start-api", func(i int) error {
		job := newJob(name(i), nomad.JobTypeService, harness.Idle, 1)
		job.TaskGroups[0].Volumes = map[string]*nomad.VolumeRequest{"v": {Name: "v", Type: "host", Source: name(i)}}
		return cmp.Or(t.api.register(job), t.api.awaitRunning(name(i)))
	})
	t.listData()
	t.repeat("list-nomad-api", t.read("/v1/volumes?type=host"))
	t.once("drain-cli", t.command("node", "drain", "-enable", "-yes", home))
	t.each("purge-api", func(i int) error {
		_, _, err := t.api.Jobs().Deregister(name(i), true, nil)
		return err
	})
	t.each("delete-api", func(i int) error {
		return harness.Poll(harness.Patience, func() error { // until its alloc has ended
			_, _, err := t.api.HostVolumes().Delete(&nomad.HostVolumeDeleteRequest{ID: ids[i]}, nil)
			return err
		})
	})
}

// manyStickyDisks moves a job of which each alloc has data.
func manyStickyDisks(t *trial) {
	job := newJob("db", nomad.JobTypeService, harness.Idle, t.size)
	job.TaskGroups[0].EphemeralDisk.Sticky = new(true)
	job.TaskGroups[0].Migrate = &nomad.MigrateStrategy{MaxParallel: new(5), MinHealthyTime: new(time.Millisecond)}
	t.node.Run("node", "eligibility", "-disable", t.node.Name)
	t.once("start-api", func() error {
		defer t.api.await("db", t.size, 0)
		return t.api.register(job)
	})
	t.node.Run("node", "eligibility", "-enable", t.node.Name)
	t.listData()
	t.once("move-cli", t.command("job", "move", "-node", t.node.Name, "db"))
	t.once("purge-cli", t.command("job", "stop", "-purge", "-yes", "db"))
}

func (t *trial) listData() {
	t.repeat("list-cli", t.command("volume", "status"))
	t.repeat("list-api", t.read(wire.DataPath))
	t.repeat("status-cli", t.command("status"))
}
