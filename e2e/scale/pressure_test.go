package scale

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

// BenchmarkPressure makes one node of three busy and calm again, and times how much later the others say so.
func BenchmarkPressure(b *testing.B) {
	c := roomyCluster(b, 3)
	subject := c.Nodes[0]
	var lags []time.Duration
	for _, pressure := range []wire.Pressure{wire.Busy, wire.Calm, wire.Busy, wire.Calm, wire.Busy} {
		subject.Client = roomy
		if pressure == wire.Busy {
			subject.Client += "gc_disk_usage_threshold = 0.001"
		}
		subject.Reload()
		seen := make([]time.Time, len(c.Nodes))
		inParallel(b, len(c.Nodes), func(i int) (err error) {
			seen[i], err = awaitPressure(connect(b, c.Nodes[i]), subject.Name, pressure)
			return err
		})
		lags = append(lags, slices.MaxFunc(seen, time.Time.Compare).Sub(seen[0]))
	}
	report(b, ms(slices.Max(lags)), "worst-ms")
}

// awaitPressure returns when a node's pressure was first seen, to a millisecond or two.
func awaitPressure(api client, name string, pressure wire.Pressure) (time.Time, error) {
	for began := time.Now(); time.Since(began) < harness.Patience; time.Sleep(time.Millisecond) {
		var status wire.Status
		if _, err := api.Raw().Query(wire.StatusPath, &status, nil); err != nil {
			return time.Time{}, err
		}
		if slices.ContainsFunc(append(status.Peers, status.Node), func(n wire.Node) bool { return n.Name == name && n.Pressure == pressure }) {
			return time.Now(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s was never seen to be %s", name, pressure)
}

// BenchmarkStartWhileCollecting times submit to running on a calm node, and while it deletes 500,000 files.
func BenchmarkStartWhileCollecting(b *testing.B) {
	const samples, pause = 25, 50 * time.Millisecond
	c := roomyCluster(b, 1)
	api := connect(b, c.Nodes[0])
	litter(b, c, api, sized(500_000))
	var calm, collecting []time.Duration
	for i := range samples {
		time.Sleep(pause)
		calm = append(calm, timeToRun(b, c, api, fmt.Sprint("calm-", i)))
	}

	began := time.Now()
	collected := make(chan error, 1)
	go func() { collected <- api.fetch("/v1/client/gc") }()
	for time.Sleep(pause); len(collected) == 0; time.Sleep(pause) {
		collecting = append(collecting, timeToRun(b, c, api, fmt.Sprint("collecting-", len(collecting))))
	}
	harness.Must(b, <-collected)
	if len(collecting) == 0 {
		b.Fatal("the files were gone too soon to tell: raise -size")
	}
	report(b, time.Since(began).Seconds(), "collect-s")
	report(b, ms(median(calm)), "calm-ms")
	report(b, ms(median(collecting)), "collecting-ms")
}

// litter leaves files in the folders of some finished allocs.
func litter(b *testing.B, c *harness.Cluster, api client, files int) {
	b.Helper()
	const allocs = 8
	harness.Must(b, api.register(newJob("litter", nomad.JobTypeBatch, "echo $NOMAD_ALLOC_DIR >> "+c.Out+"/folders", allocs)))
	api.await("litter", 0, allocs)
	folders := c.Lines("folders")
	inParallel(b, allocs, func(i int) (err error) {
		for file := 0; file < files/allocs && err == nil; file++ {
			err = os.WriteFile(filepath.Join(folders[i], "data", strconv.Itoa(file)), nil, 0o600)
		}
		return err
	})
}

// timeToRun is from the submit until the task's own first reading of the clock.
func timeToRun(b *testing.B, c *harness.Cluster, api client, id string) time.Duration {
	b.Helper()
	began := time.Now()
	harness.Must(b, api.register(newJob(id, nomad.JobTypeBatch, "exec date +%s%N > "+filepath.Join(c.Out, id), 1)))
	harness.Until(b, "the task", func() error { return harness.Equal(len(c.Lines(id)), 1) })
	nanos, err := strconv.ParseInt(c.Lines(id)[0], 10, 64)
	harness.Must(b, err)
	return time.Unix(0, nanos).Sub(began)
}
