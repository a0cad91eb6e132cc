package chaos_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/e2e/chaos"
	"caravan/e2e/harness"
)

const (
	// journalVolume shows the journal's folder to a task that is isolated.
	journalVolume = "journal"
	// partKept is how long a node keeps what a broken move has brought, for the next try to build on.
	partKept = 10 * time.Minute
)

// stateful returns the file of a service that holds data. Only an isolated task can mount a volume.
func (r *run) stateful(id, release string) string {
	job := harness.Job{ID: id, Count: chaos.Stateful()[id], Job: fmt.Sprintf("meta { release = %q }", release), Task: `kill_timeout = "20s"`}
	if id == chaos.OnStickyDisks {
		job.Script, job.Group = chaos.Writer("$NOMAD_ALLOC_DIR/data"), "ephemeral_disk {\nsticky = true\nsize = 10\n}"
		return job.String()
	}
	job.Script = chaos.Writer("/data")
	for _, v := range []struct{ source, destination string }{{id, "/data"}, {journalVolume, r.Out}} {
		job.Group += fmt.Sprintf("\nvolume %q {\ntype = \"host\"\nsource = %[1]q\n}", v.source)
		job.Task += fmt.Sprintf("\nvolume_mount {\nvolume = %q\ndestination = %q\n}", v.source, v.destination)
	}
	return strings.Replace(job.String(), `"raw_exec"`, `"exec"`, 1)
}

func statefulJobs() []string { return slices.Sorted(maps.Keys(chaos.Stateful())) }

func (r *run) startStateful() {
	spec := fmt.Sprintf("type = \"host\"\nname = %q\nparameters { uid = 65534 }\n", chaos.OnVolume)
	r.Nodes[0].Run("volume", "create", r.Write("volume.hcl", spec))
	for _, id := range statefulJobs() {
		r.Nodes[0].RunJob(r.stateful(id, "r0"))
	}
}

// dataRequest picks something to do to a service that holds data. None of it may cost a record.
func (w *workload) dataRequest(random *rand.Rand) func(*harness.Node, string) {
	id, other, delay := pick(random, statefulJobs()), pick(random, w.Nodes), time.Duration(random.Int64N(int64(2*time.Second)))
	index := strconv.Itoa(random.IntN(chaos.Stateful()[id]))
	ask := func(n *harness.Node, what string, args ...string) {
		w.acknowledged(n, what, strings.Join(args, " "), n.Try(append(strings.Fields(what), args...)...), func() {})
	}
	collect := func(n *harness.Node, _ string) {
		ask(n, "system gc")
		for _, each := range w.Nodes {
			ask(each, "gc")
		}
	}
	move := func(n *harness.Node, _ string) {
		ask(n, "job move", "-detach", "-index", index, "-node", other.Name, id)
	}
	return pick(random, []func(*harness.Node, string){
		move, move, move, collect,
		func(n *harness.Node, name string) {
			w.acknowledged(n, "deploy with data", id, n.TryJob("run", w.stateful(id, "r"+name), "-detach"), func() {})
		},
		func(n *harness.Node, name string) {
			ask(n, "job stop", "-detach", id)
			time.Sleep(delay)
			collect(n, name)
			ask(other, "job start", "-detach", id)
		},
		func(n *harness.Node, _ string) {
			ask(n, "job scale", "-detach", id, index)
			time.Sleep(delay)
			ask(other, "job scale", "-detach", id, strconv.Itoa(chaos.Stateful()[id]))
		},
	})
}

// resumeStateful undoes a stop or a scaling that has come out as the last word, and returns nil if there was none.
func (w *workload) resumeStateful() error {
	n := w.Nodes[0]
	for id, count := range chaos.Stateful() {
		var command []string
		switch job, _, err := n.API().Jobs().Info(id, nil); {
		case err != nil:
			return err
		case *job.Stop:
			command = []string{"job", "start", "-detach", id}
		case *job.TaskGroups[0].Count != count:
			command = []string{"job", "scale", "-detach", id, strconv.Itoa(count)}
		default:
			continue
		}
		w.acknowledged(n, "resumption", id, n.Try(command...), func() {})
		return fmt.Errorf("%s has yet to be resumed", id)
	}
	return nil
}

// readData requires that every move is over, and that no index has come by a second copy.
func (v *view) readData(api *nomad.Client) error {
	var all []wire.Data
	if _, err := api.Raw().Query(wire.DataPath, &all, nil); err != nil {
		return err
	}
	for _, d := range all {
		v.Copies = append(v.Copies, d.NodeName)
		if d.State == wire.DataArriving && time.Since(d.Used) < partKept {
			continue
		}
		if other, twice := v.Homes[d.Name]; twice || !d.InCharge {
			return fmt.Errorf("%s on %s is %s; its other copy, if any, is on %q", d.Name, d.NodeName, d.State, other)
		}
		v.Homes[d.Name] = d.NodeName
	}
	slices.Sort(v.Copies)
	return nil
}

// dataIsTrue holds the copies that the nodes list against their disks, and requires that each is being written to.
func (w *workload) dataIsTrue(v *view, history []chaos.Event, since time.Time) error {
	writing := map[string]string{}
	for _, e := range history {
		if e.Kind == chaos.Wrote && e.At.After(since) {
			writing[e.Slot] = e.Node
		}
	}
	writers, homes := slices.Sorted(maps.Values(writing)), slices.Sorted(maps.Values(v.Homes))
	var disks []string
	for _, n := range w.Nodes {
		copies, _ := filepath.Glob(n.Path("data/*/copy.json"))
		disks = append(disks, slices.Repeat([]string{n.Name}, len(copies))...)
	}
	if !slices.Equal(writers, homes) || !slices.Equal(disks, v.Copies) {
		return fmt.Errorf("copies are listed on %v and lie on %v; the homes are %v, and the writers %v", v.Copies, disks, v.Homes, writing)
	}
	return nil
}

// shareJournal puts the tasks' folder under /dev, where a volume counts as no data. Anywhere else it would be fixed
// data, and keep the service that mounts it from moving.
func shareJournal(tb testing.TB, c *harness.Cluster) {
	tb.Helper()
	out, err := os.MkdirTemp("/dev/shm", "chaos")
	harness.Must(tb, err)
	journal := filepath.Join(out, "journal")
	harness.Must(tb, errors.Join(os.Chmod(out, 0o777), os.WriteFile(journal, nil, 0o600), os.Chmod(journal, 0o666)))
	kept := filepath.Join(c.Out, "journal")
	tb.Cleanup(func() {
		text, err := os.ReadFile(journal)
		harness.Must(tb, errors.Join(err, os.WriteFile(kept, text, 0o644), os.RemoveAll(out)))
	})
	c.Out = out
	for _, n := range c.Nodes {
		n.Client += fmt.Sprintf("\nhost_volume %q { path = %q }", journalVolume, out)
	}
}
